# Cityscapes (Cordts et al., 2016).
use: cityscapes_classes
download: Cityscapes is leftImg8bit_trainvaltest.zip and gtFine_trainvaltest.zip from cityscapes-dataset.com.
root: [cityscapes, Cityscapes]
train: {images: leftImg8bit/train/*/*_leftImg8bit.png, labels: gtFine/train/*/*_gtFine_labelIds.png}
val: {images: leftImg8bit/val/*/*_leftImg8bit.png, labels: gtFine/val/*/*_gtFine_labelIds.png}
