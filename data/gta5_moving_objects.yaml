# TADA, Table S1: one class is split in eight.
source:
  use: gta5
  merge: &split
    moving objects: [person, rider, car, truck, bus, train, motorcycle, bicycle]
target: cityscapes
map: *split
shots: {per_class: 30}
