# All three kinds of mismatch on real images. Guard rail and rail track are open.
source: camvid
target: kitti
map:
  pavement: sidewalk
  building: [building, wall]
  tree: [vegetation, terrain]
  sign symbol: [traffic sign, traffic light]
  car: [car, large vehicle]
  pedestrian: person
  bicyclist: [person, cycle]
shots: {per_class: 5, min_pixels: 300}
