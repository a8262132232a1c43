# TADA, Table 1: the same 16 classes on both sides.
source: {use: synthia, drop: [terrain, truck, train, lane marking]}
target: {use: cityscapes, drop: [terrain, truck, train]}
means:
  16 classes: [road, sidewalk, building, wall, fence, pole, traffic light, traffic sign, vegetation,
               sky, person, rider, car, bus, motorcycle, bicycle]
  13 classes: [road, sidewalk, building, traffic light, traffic sign, vegetation,
               sky, person, rider, car, bus, motorcycle, bicycle]
