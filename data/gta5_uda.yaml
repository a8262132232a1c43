# TADA, Table S2: the same 19 classes on both sides.
source: gta5
target: cityscapes
