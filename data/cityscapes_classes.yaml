# The 19 evaluated classes of Cityscapes by their label ids, which GTA5 and Synscapes use too.
classes: {road: 7, sidewalk: 8, building: 11, wall: 12, fence: 13, pole: 17, traffic light: 19,
          traffic sign: 20, vegetation: 21, terrain: 22, sky: 23, person: 24, rider: 25, car: 26,
          truck: 27, bus: 28, train: 31, motorcycle: 32, bicycle: 33}
ignore: [0, 1, 2, 3, 4, 5, 6, 9, 10, 14, 15, 16, 18, 29, 30, 34]
colours: {road: "#804080", sidewalk: "#f423e8", building: "#464646", wall: "#66669c",
          fence: "#be9999", pole: "#999999", traffic light: "#faaa1e", traffic sign: "#dcdc00",
          vegetation: "#6b8e23", terrain: "#98fb98", sky: "#4682b4", person: "#dc143c",
          rider: "#ff0000", car: "#00008e", truck: "#000046", bus: "#003c64", train: "#005064",
          motorcycle: "#0000e6", bicycle: "#770b20"}
