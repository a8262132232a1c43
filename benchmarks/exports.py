"""Exports a run both ways, and compares each file with `predict` in pixels and in time."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import tada_jax
from benchmarks import runs, turns, workflow
from tada_jax import builtin
from tada_jax.data.assets import File
from tada_jax.data.examples import evenly
from tada_jax.report.tables import table
from tada_jax.task import patterns

TADA, PEER = builtin.ROOT / "run.py", Path(__file__).with_name("onnx_predict.py")


def seconds(function: Callable, *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def agreement(ours: list[np.ndarray], theirs: list[np.ndarray]) -> str:
    """The share of equal pixels, on the worst image."""
    return f"{min(np.mean(one == other) for one, other in zip(ours, theirs, strict=True)):.3%}"


def stand_in(options: argparse.Namespace, root: Path) -> tuple[Path, Path]:
    """A run of two steps from random weights, and its images, which are of KITTI's size."""
    counts = {"source": 2, "target": 2, "val": options.count}
    task = workflow.generate(root / "data", counts, (1242, 375), 17)
    settings = {"task": task, "model.weights": "", "steps": 2, "val_points": 0, "data.shots": 1}
    settings |= runs.overrides(options.set)
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    workflow.command("train", f"--config={options.config}", f"--workdir={root}/run", *flags)
    return root / "run", root / "data/val/images"


def compare(options: argparse.Namespace, root: Path) -> list[tuple[str, ...]]:
    if not options.workdir:
        options.workdir, options.images = stand_in(options, root)
    found = list(patterns.find(options.images.expanduser().absolute(), "*").values())
    (folder := root / "images").mkdir()
    files = [
        shutil.copy(file.place, folder / f"{index}{Path(file.place).suffix}")
        for index, file in enumerate(evenly(found, options.count))
    ]
    images = [File(str(file)).image() for file in files]
    predictor = tada_jax.Predictor.load(options.workdir)
    given, model = (f"--workdir={options.workdir}", "--quiet"), root / "model.onnx"
    export = [options.peer_python, TADA, "export", *given, f"--out={model}"]
    has_onnx = subprocess.run(export, check=False).returncode == 0  # it says why not
    tada_jax.export(options.workdir, root / "model.jax")
    exported = jax.jit(jax.export.deserialize(bytearray((root / "model.jax").read_bytes())).call)

    def through_jax(image: np.ndarray) -> np.ndarray:
        return np.asarray(exported(image)["labels"])

    def ours(images: object) -> float:
        flags = f"--images={images}", f"--out={root}/ours"
        return workflow.command("predict", *given, *flags)["whole"]

    def theirs(out: object, *files: object) -> float:
        """The seconds that it prints, or else those that it takes."""
        if not has_onnx:
            return np.nan
        words, start = [options.peer_python, PEER, model, out, *files], time.perf_counter()
        said = subprocess.check_output(list(map(str, words)), text=True)
        return float(said or time.perf_counter() - start)

    masks, of_jax = list(map(predictor, images)), list(map(through_jax, images))  # and compiles
    ours(folder)
    turns.wait(options)

    def times() -> list[list[float]]:
        def each(predict: Callable) -> float:
            return statistics.median(seconds(predict, image) for image in images)

        return [
            [each(predictor), theirs("-", *files), each(through_jax)],
            [ours(files[0]), theirs(root / "theirs", files[0])],
            [ours(folder), theirs(root / "theirs", *files)],
        ]

    rounds = [times() for _ in range(options.rounds)]
    call, one, every = ([f"{t:.3f}" for t in np.median(row, 0)] for row in zip(*rounds))
    written = (root / f"theirs/{index}.png" for index in range(len(files)))
    same = agreement(masks, [np.array(Image.open(path)) for path in written]) if has_onnx else "-"
    return [
        ("seconds", "predict", "onnxruntime", "jax.export"),
        ("one image, in a running program", *call),
        ("a command for one image", *one, "-"),
        (f"a command for {len(files)} images", *every, "-"),
        ("equal pixels, at worst", "-", same, agreement(masks, of_jax)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", help="by default, a stand-in is made from --config and --set")
    parser.add_argument("--images", type=Path, help="a folder, for --workdir")
    parser.add_argument("--config", default="custom")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--count", type=int, default=20, help="of images, spread over the folder")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-python", default=sys.executable, help="that has the `onnx` extra")
    turns.add_option(parser)
    options = parser.parse_args()
    if bool(options.workdir) != bool(options.images):
        parser.error("--workdir and --images go together")
    with tempfile.TemporaryDirectory() as folder:
        print(table(compare(options, Path(folder)), "<>>>"))


if __name__ == "__main__":
    main()
