# Satellite pictures of Dubai, with no source.
target:
  download: Humans in the Loop's Dubai set is copied in github.com/Kaarti22/satellite-imagery.
  root: dubai
  classes: [building, land, road, vegetation, water]
  ignore: 255
  train: {images: train/images, labels: train/labels}
  val: {images: val/images, labels: val/labels}
shots:
  per_class: 5
  min_pixels: 300
