# Synscapes (Wrenninge and Unger, 2018).
use: cityscapes_classes
download: Synscapes is sent on request, see synscapes.on.liu.se.
root: [synscapes, Synscapes]
train: {images: img/rgb/*, labels: img/class/*}
