"""Small data sets on disk, and runs on them."""

from pathlib import Path

import numpy as np
from PIL import Image

from tada_jax import cli, config
from tada_jax.data.batches import batch_at
from tada_jax.data.streams import Sampling, open_streams
from tada_jax.errors import Problems
from tada_jax.training import setup

ROOT = Path(__file__).parent.parent
TINY = {"steps": 4, "log_every": 2, "checkpoint_every": 2, "data.crop": 32, "model.rates": 1}
TINY |= {"data.source_size": "48,32", "data.target_size": "48,32"}

TASK = """\
source:
  root: old
  train: {images: images/*, labels: labels/*}
  classes: {soil: 0, plant: 1}
  ignore: [255]
target:
  root: new
  train: {images: images/*, labels: labels/*}
  val: {images: val/*, labels: val_labels/*}
  classes: {soil: 0, crop: 1, weed: 2, stone: 3}
  ignore: [255]
map:
  plant: [crop, weed]
shots: {per_class: 2}
"""


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def blocks(rng, values, shape=(32, 48), side=8):
    """A label map of squares, in which every one of `values` occurs."""
    grid = shape[0] // side, shape[1] // side
    cells = rng.permutation(np.resize(np.array(values, np.uint8), grid[0] * grid[1]))
    return cells.reshape(grid).repeat(side, 0).repeat(side, 1)


def photo(rng, labels):
    colours = np.random.default_rng(0).integers(30, 220, (256, 3))
    return (colours[labels] + rng.integers(-20, 20, (*labels.shape, 3))).astype(np.uint8)


class Farm:
    """A task with a split class and an open one, whose files a test may then spoil."""

    def __init__(self, root):
        self.root, self.file, rng = root, root / "task.yaml", np.random.default_rng(0)
        for images, labels, values, count in (
            ("old/images", "old/labels", [0, 1, 1, 255], 4),
            ("new/images", "new/labels", [0, 1, 2, 3, 255], 6),
            ("new/val", "new/val_labels", [0, 1, 2, 3, 255], 2),
        ):
            for index in range(count):
                mask = blocks(rng, values)
                save(root / labels / f"{index}.png", mask)
                save(root / images / f"{index}.png", photo(rng, mask))
        self.file.write_text(TASK)

    def read(self, name):
        return np.array(Image.open(self.root / name))

    def edit(self, old, new):
        text = self.file.read_text()
        assert old in text
        self.file.write_text(text.replace(old, new))

    def settings(self, **settings):
        named = {key.replace("__", "."): value for key, value in settings.items()}
        return {"task": self.file} | TINY | named

    def config(self, variant="tada_plus", **settings):
        pairs = [(key, str(value)) for key, value in self.settings(**settings).items()]
        return config.load(f"custom:{variant},resnet_tiny", pairs)

    def survey(self, **settings):
        problems = Problems()
        found = setup.survey(self.config(**settings), problems)
        problems.raise_any()
        return found

    def streams(self, names=("source", "target", "shots"), sampling=None, **settings):
        cache = setup.open_cache(self.config(**settings))
        sampling = sampling or Sampling((48, 32), (48, 32), True, 1.4, True, True)
        return open_streams(names, *self.survey(**settings), cache, sampling)

    def batches(self, steps=8, **settings):
        """Every byte that the first steps of training would see."""
        streams = self.streams(**settings)
        batches = [batch_at(streams, 0, step, 2, 32) for step in range(steps)]
        return b"".join(x.tobytes() for batch in batches for crops in batch.values() for x in crops)

    def arguments(self, workdir, variant="tada_plus,resnet_tiny", **settings):
        flags = as_flags(self.settings(**settings))
        return ["train", f"--config=custom:{variant}", f"--workdir={workdir}", *flags]

    def train(self, workdir, *variant, **settings):
        cli.main(self.arguments(workdir, *variant, **settings))
        return workdir


def as_flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]
