# TADA, Table 3: three classes are split in two.
source:
  use: gta5
  merge: &split
    vegetation: [vegetation, terrain]
    person: [person, rider]
    cycle: [motorcycle, bicycle]
target: cityscapes
map: *split
shots: {per_class: 30}
