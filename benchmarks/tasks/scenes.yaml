# From streets to everyday photos: a far source, twelve open classes and large objects.
source: camvid
target:
  download: MSRC (Microsoft Research Cambridge) is copied in github.com/aiyounkhan/msrc-visual-search.
  root: msrc
  classes: [building, grass, tree, cow, sheep, sky, aeroplane, water, face, car, bicycle,
            flower, sign, bird, book, chair, road, cat, dog, body, boat]
  ignore: 255
  train: {images: train/images, labels: train/labels}
  val: {images: val/images, labels: val/labels}
map:
  pavement: road
  sign symbol: sign
  pedestrian: [face, body]
  bicyclist: [body, bicycle]
  pole: []
  fence: []
shots:
  per_class: 5
  min_pixels: 300
