# Photos of 8 megapixels: the crops task the other way round, with the target at full size.
source:
  download: CWFID (Haug and Ostermann, 2014) is github.com/cwfid/dataset.
  root: cwfid
  classes: [soil, crop, weed]
  merge: {plant: [crop, weed]}
  ignore: 255
  train: {images: train/images, labels: train/labels}
target:
  download: Carrot-Weed (Lameski et al., 2017) is github.com/lameski/rgbweeddetection.
  root: carrot_large
  classes: [soil, weed, crop]
  ignore: 255
  train: {images: train/images, labels: train/labels}
  val: {images: val/images, labels: val/labels}
map:
  plant: [crop, weed]
shots:
  per_class: 5
  min_pixels: 300
