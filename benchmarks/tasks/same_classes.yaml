# The demo's scenes with the same classes in both domains, as in Chen et al.'s benchmarks.
source:
  scenes: game
  train: 200
  classes: &classes {sky: 0, building: 1, road: 2, tree: 3, grass: 4, car: 5, bus: 6, person: [7, 8], bicycle: 9, sign: 10}
target:
  scenes: dusk
  train: 200
  val: 100
  classes: *classes
