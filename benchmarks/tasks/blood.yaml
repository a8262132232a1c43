# Small images of white blood cells, from another microscope and with another stain.
source:
  download: Both sets (Zheng et al., 2018) are in github.com/zxaoyou/segmentation_WBC.
  root: wbc_tecom
  classes: [background, cytoplasm, nucleus]
  merge: {cell: [cytoplasm, nucleus]}
  ignore: 255
  train: {images: train/images, labels: train/labels}
target:
  download: Both sets (Zheng et al., 2018) are in github.com/zxaoyou/segmentation_WBC.
  root: wbc_cellavision
  classes: [background, cytoplasm, nucleus]
  ignore: 255
  train: {images: train/images, labels: train/labels}
  val: {images: val/images, labels: val/labels}
map:
  cell: [cytoplasm, nucleus]
shots:
  per_class: 5
  min_pixels: 300
