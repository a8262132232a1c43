# Cityscapes (Cordts et al., 2016) as TensorFlow Datasets prepares it.
use: cityscapes_classes
download: Prepare it with `tfds build cityscapes/semantic_segmentation --file_format=array_record`.
root: tensorflow_datasets
tfds: cityscapes/semantic_segmentation
train: {images: image_left, labels: segmentation_label}
val: {split: validation, images: image_left, labels: segmentation_label}
