# The task of streets.yaml without its poles and wires. Workdirs of format 1 name it.
source:
  scenes: game
  train: 200
  classes: {sky: 0, building: 1, road: 2, plants: [3, 4], vehicle: [5, 6], pedestrian: 7, cyclist: [8, 9]}
  ignore: [10]
target:
  scenes: dusk
  train: 200
  val: 100
  classes: {sky: 0, building: 1, road: 2, tree: 3, grass: 4, car: 5, bus: 6, person: [7, 8], bicycle: 9, sign: 10}
  colours: {sky: "#4682b4", building: "#464646", road: "#804080", tree: "#6b8e23", grass: "#98fb98",
            car: "#00008e", bus: "#00b4c8", person: "#dc143c", bicycle: "#ff8c00", sign: "#dcdc00"}
map:
  plants: [tree, grass]       # coarse to fine
  vehicle: [car, bus]
  pedestrian: person          # overlapping: person also takes part of cyclist
  cyclist: [person, bicycle]
                              # open: nothing maps to sign
shots: {per_class: 10, min_pixels: 300}
