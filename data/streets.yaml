# The demo's generated streets: from a video game's look to dusk, with all three kinds of mismatch.
source:
  scenes: wired game
  train: 200
  classes: {sky: 0, building: 1, road: 2, plants: [3, 4], vehicle: [5, 6], pedestrian: 7, cyclist: [8, 9]}
  ignore: [10, 11, 12]
target:
  scenes: wired dusk
  train: 200
  val: 100
  classes: {sky: 0, building: 1, road: 2, tree: 3, grass: 4, car: 5, bus: 6, person: [7, 8], bicycle: 9, sign: 10,
            pole: 11, wire: 12}
  colours: {sky: "#4682b4", building: "#464646", road: "#804080", tree: "#6b8e23", grass: "#98fb98",
            car: "#00008e", bus: "#00b4c8", person: "#dc143c", bicycle: "#ff8c00", sign: "#dcdc00",
            pole: "#e6e6e6", wire: "#ff00c8"}
map:
  plants: [tree, grass]       # coarse to fine
  vehicle: [car, bus]
  pedestrian: person          # overlapping: person also takes part of cyclist
  cyclist: [person, bicycle]
                              # open: nothing maps to sign, pole or wire
shots: {per_class: 10, min_pixels: 300}
