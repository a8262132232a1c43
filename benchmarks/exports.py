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
from benchmarks import turns
from tada_jax import builtin
from tada_jax.data.assets import File
from tada_jax.data.examples import evenly
from tada_jax.report.tables import table
from tada_jax.task import patterns

TADA, PEER = builtin.ROOT / "run.py", Path(__file__).with_name("onnx_predict.py")


def run(*words: object) -> str:
    return subprocess.check_output(list(map(str, words)), text=True)


def seconds(function: Callable, *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def agreement(ours: list[np.ndarray], theirs: list[np.ndarray]) -> str:
    """The share of equal pixels, on the worst image."""
    return f"{min(np.mean(one == other) for one, other in zip(ours, theirs, strict=True)):.3%}"


def compare(options: argparse.Namespace, root: Path) -> list[tuple[str, ...]]:
    found = list(patterns.find(options.images.expanduser().absolute(), "*").values())
    (folder := root / "images").mkdir()
    files = [
        shutil.copy(file.place, folder / f"{index}{Path(file.place).suffix}")
        for index, file in enumerate(evenly(found, options.count))
    ]
    images, predictor = (
        [File(str(f)).image() for f in files],
        tada_jax.Predictor.load(options.workdir),
    )
    given, model = (f"--workdir={options.workdir}", "--quiet"), root / "model.onnx"
    run(options.peer_python, TADA, "export", *given, f"--out={model}")
    tada_jax.export(options.workdir, root / "model.jax")
    exported = jax.jit(jax.export.deserialize(bytearray((root / "model.jax").read_bytes())).call)

    def through_jax(image: np.ndarray) -> np.ndarray:
        return np.asarray(exported(image)["labels"])

    def ours(images: object) -> None:
        run(sys.executable, TADA, "predict", *given, f"--images={images}", f"--out={root}/ours")

    def theirs(out: object, *files: object) -> str:
        return run(options.peer_python, PEER, model, out, *files)

    masks, of_jax = list(map(predictor, images)), list(map(through_jax, images))  # and compiles
    ours(folder)
    turns.wait(options)

    def times() -> list[list[float]]:
        def each(predict: Callable) -> float:
            return statistics.median(seconds(predict, image) for image in images)

        return [
            [each(predictor), float(theirs("-", *files)), each(through_jax)],
            [seconds(ours, files[0]), seconds(theirs, root / "theirs", files[0])],
            [seconds(ours, folder), seconds(theirs, root / "theirs", *files)],
        ]

    rounds = [times() for _ in range(options.rounds)]
    call, one, every = ([f"{t:.3f}" for t in np.median(row, 0)] for row in zip(*rounds))
    of_onnx = [np.array(Image.open(root / f"theirs/{index}.png")) for index in range(len(files))]
    return [
        ("seconds", "predict", "onnxruntime", "jax.export"),
        ("one image, in a running program", *call),
        ("a command for one image", *one, "-"),
        (f"a command for {len(files)} images", *every, "-"),
        ("equal pixels, at worst", "-", agreement(masks, of_onnx), agreement(masks, of_jax)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", required=True)
    parser.add_argument("--images", required=True, type=Path, help="a folder")
    parser.add_argument("--count", type=int, default=20, help="of images, spread over the folder")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-python", default=sys.executable, help="that has the `onnx` extra")
    turns.add_option(parser)
    with tempfile.TemporaryDirectory() as folder:
        print(table(compare(parser.parse_args(), Path(folder)), "<>>>"))


if __name__ == "__main__":
    main()
