"""Tiny trees in the layouts and encodings of the builtin data sets."""

import cv2
import numpy as np
from PIL import Image
from trees import blocks, photo, save

from tada_jax.task import task_file

NAMES = [
    "road",
    "sidewalk",
    "building",
    "wall",
    "fence",
    "pole",
    "traffic light",
    "traffic sign",
    "vegetation",
    "terrain",
    "sky",
    "person",
    "rider",
    "car",
    "truck",
    "bus",
    "train",
    "motorcycle",
    "bicycle",
]
CITYSCAPES = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]
SYNTHIA = [3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11]


def build(root):
    """Returns the ids in the first mask of each source."""
    rng, first = np.random.default_rng(0), {}
    for split, cities in {"train": ("aachen", "ulm"), "val": ("lindau", "munster")}.items():
        for city in cities:
            ids, name = blocks(rng, range(34), (64, 128)), f"{split}/{city}/{city}_000000_000019"
            save(root / f"cityscapes/leftImg8bit/{name}_leftImg8bit.png", photo(rng, ids))
            save(root / f"cityscapes/gtFine/{name}_gtFine_labelIds.png", ids)
            save(root / f"cityscapes/gtFine/{name}_gtFine_color.png", photo(rng, ids))
            save(root / f"cityscapes/gtFine/{name}_gtFine_instanceIds.png", ids.astype(np.uint16))
            (root / f"cityscapes/gtFine/{name}_gtFine_polygons.json").write_text("{}")

    for index in (1, 2, 10):
        ids = first.setdefault("gta5", blocks(rng, range(35), (72, 128))) * (index < 10)
        mask = Image.fromarray(ids)
        mask.putpalette(rng.integers(256, size=768, dtype=np.uint8).tobytes())
        save(root / f"gta5/labels/{index:05}.png", mask.resize((131, 72)) if index == 2 else mask)
        save(root / f"gta5/images/{index:05}.png", photo(rng, ids))

        ids = first.setdefault("synthia", blocks(rng, range(23), (72, 120)))
        save(root / f"RAND_CITYSCAPES/RGB/{index:07}.png", photo(rng, ids))
        save(root / f"RAND_CITYSCAPES/GT/COLOR/{index:07}.png", photo(rng, ids))
        (root / "RAND_CITYSCAPES/GT/LABELS").mkdir(exist_ok=True)
        blue_green_red = np.dstack([0 * ids, rng.integers(5000, size=ids.shape), ids])
        cv2.imwrite(f"{root}/RAND_CITYSCAPES/GT/LABELS/{index:07}.png", np.uint16(blue_green_red))

        ids = first.setdefault("synscapes", blocks(rng, range(34), (64, 128)))
        save(root / f"Synscapes/img/rgb/{index}.png", photo(rng, ids))
        save(root / f"Synscapes/img/class/{index}.png", ids)
    return first


def camvid_and_kitti(root):
    rng = np.random.default_rng(0)
    colours = np.uint8(task_file.load("camvid_kitti").target.classes.encoding.first_values)
    save(root / "camvid/trainannot/0001TP.png", ids := blocks(rng, range(12)))
    save(root / "camvid/train/0001TP.png", photo(rng, ids))
    for name in ("000104_10", "000105_10"):
        ids = blocks(rng, range(17), (60, 200), 20)
        save(root / f"kitti/semantic_rgb/{name}.png", colours[ids])
        save(root / f"kitti/image_2/{name}.png", photo(rng, ids))
