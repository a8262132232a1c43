# GTA5, "Playing for Data" (Richter et al., 2016). The labels are palette PNGs whose index is the id.
use: cityscapes_classes
download: GTA5 is the ten image and ten label archives from download.visinf.tu-darmstadt.de/data/from_games.
root: [gta5, GTA5, gta]
train: {images: images/*, labels: labels/*}
