# TADA, Table 2: six classes are new.
source:
  use: synthia
  merge: {road: [road, lane marking]}
  drop: [wall, fence, pole, terrain, truck, train]
target: cityscapes
shots: {per_class: 30}
