# The same 19 classes on both sides.
source: synscapes
target: cityscapes
