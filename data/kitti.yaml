# KITTI's semantic benchmark of 2015 (Geiger, Lenz and Urtasun), in 17 classes.
download: KITTI is data_semantics/training/ from cvlibs.net/datasets/kitti.
root: kitti
# Neighbouring frames come from one drive, so the split is by range and not at random.
train: {images: image_2/*, labels: semantic_rgb/*, last: 000104_10}
val: {images: image_2/*, labels: semantic_rgb/*, first: 000105_10}
classes:
  road: [128, 64, 128]
  sidewalk: [244, 35, 232]
  building: [70, 70, 70]
  wall: [102, 102, 156]
  fence: [190, 153, 153]
  pole: [153, 153, 153]
  traffic light: [250, 170, 30]
  traffic sign: [220, 220, 0]
  vegetation: [107, 142, 35]
  terrain: [152, 251, 152]
  sky: [70, 130, 180]
  person: [[220, 20, 60], [255, 0, 0]]
  car: [0, 0, 142]
  large vehicle: [[0, 0, 70], [0, 60, 100], [0, 80, 100]]
  cycle: [[119, 11, 32], [0, 0, 230]]
  guard rail: [180, 165, 180]
  rail track: [230, 150, 140]
ignore: [[0, 0, 0], [111, 74, 0], [81, 0, 81], [250, 170, 160], [150, 100, 100], [150, 120, 90],
         [0, 0, 90], [0, 0, 110]]
