"""Small data sets on disk, and runs on them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import tada_jax
from tada_jax import Predictor, cli, methods
from tada_jax.config import loading, setup
from tada_jax.config.resolve import resolve
from tada_jax.config.settings import read
from tada_jax.errors import Problems
from tada_jax.run.workdir import Workdir
from tada_jax.sampling.batches import batch_at
from tada_jax.sampling.streams import Sampling, open_streams

ROOT = Path(__file__).parent.parent
PROGRAM = [sys.executable, ROOT / "run.py"]
LEARNED = {"steps": 150, "log_every": 50, "checkpoint_every": 50}
TINY = {"steps": 4, "log_every": 2, "checkpoint_every": 2, "data.crop": 32, "model.rates": 1}
TINY |= {
    "val_points": 0,
    "data.cells": 3200,
    "data.source_size": "48,32",
    "data.target_size": "48,32",
}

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

    def settings(self, variant="", **settings):
        """With the plain head, which compiles sooner, wherever the method can do with it."""
        named = {key.replace("__", "."): value for key, value in settings.items()}
        head = {} if methods.reads_features(variant.split(",")[0]) else {"model.head": "plain"}
        return {"task": self.file} | TINY | head | named

    def check(self, **settings):
        tada_jax.check(self.config(**settings), self.root.parent / "sheet.png")

    def config(self, variant="tada_plus", model="resnet_tiny", **settings):
        return loading.load_config(f"custom:{variant},{model}", self.settings(variant, **settings))

    def load_task(self, **settings):
        problems = Problems()
        found = setup.load_task(read(self.config(**settings), problems), problems)
        problems.raise_any()
        return found

    def streams(self, names=("source", "target", "shots"), sampling=None, **settings):
        """With no `sampling`, every option is on. With "configured", the settings say which."""
        typed = read(self.config(**settings), Problems())
        if sampling == "configured":
            sampling = setup.sampling(resolve(typed, *self.load_task(**settings), None))
        sampling = sampling or Sampling((48, 32), (48, 32), True, 1.4, True, True)
        return open_streams(names, *self.load_task(**settings), setup.open_cache(typed), sampling)

    def batches(self, steps=8, **settings):
        """Every byte that the first steps of training would see."""
        streams = self.streams(**settings)
        batches = [batch_at(streams, 0, step, 2, 32) for step in range(steps)]
        return b"".join(x.tobytes() for batch in batches for crops in batch.values() for x in crops)

    def arguments(self, workdir, variant="tada_plus,resnet_tiny", **settings):
        flags = as_flags(self.settings(variant, **settings))
        return ["train", f"--config=custom:{variant}", f"--workdir={workdir}", *flags]

    def train(self, workdir, *variant, **settings):
        cli.main(self.arguments(workdir, *variant, **settings))
        return workdir


def as_flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


def start(arguments, **variables):
    """The real program, as a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*PROGRAM, *arguments], env=os.environ | variables, **pipes)


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def logged(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in row.items() if k != "steps_per_second"} for row in rows]


def assert_same_run(*workdirs, logs=True):
    """Bit for bit, in every stage."""
    for name in Workdir(workdirs[0]).stages:
        first, second = (Predictor.load(workdir, stage=name) for workdir in workdirs)
        assert first.step == second.step
        jax.tree.map(np.testing.assert_array_equal, first.variables, second.variables)
        if logs:
            first, second = (logged(Workdir(workdir).stage(name).path) for workdir in workdirs)
            assert first == second
