# TADA, Table 4: the source's vehicle covers a part of three target classes.
source:
  use: synscapes
  merge: {vehicle: [car, truck, bus, motorcycle]}
  drop: [train, bicycle]
target:
  use: cityscapes
  merge: {vehicle: [car, truck], public transport: [bus, train], cycle: [motorcycle, bicycle]}
map: {vehicle: [vehicle, public transport, cycle]}
shots: {per_class: 30}
