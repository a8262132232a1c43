"""Exports a run both ways, and compares each file with `predict` in pixels and in time."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import onnxruntime

import tada_jax
from tada_jax.data.examples import evenly
from tada_jax.report.tables import table
from tada_jax.task import patterns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", required=True)
    parser.add_argument("--images", required=True, type=Path, help="a folder")
    parser.add_argument("--count", type=int, default=20, help="of images, spread over the folder")
    options = parser.parse_args()
    files = list(patterns.find(options.images.expanduser().absolute(), "*").values())
    images = [file.image() for file in evenly(files, options.count)]

    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("onnx", "jax"):
            tada_jax.export(options.workdir, f"{folder}/model.{suffix}")
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
        exported = jax.jit(
            jax.export.deserialize(bytearray(Path(folder, "model.jax").read_bytes())).call
        )
    forms: dict[str, Callable] = {
        "predict": tada_jax.Predictor.load(options.workdir),
        "onnx": lambda image: session.run(["labels"], {"image": image})[0],
        "jax.export": lambda image: np.asarray(exported(image)["labels"]),
    }

    masks: dict[str, list[np.ndarray]] = {}
    rows = [("form", "agreement", "on the worst image", "ms an image")]
    for name, run in forms.items():
        ends, masks[name] = [time.perf_counter()], []
        for image in images:
            masks[name].append(run(image))
            ends.append(time.perf_counter())
        same = [np.mean(ours == theirs) for ours, theirs in zip(masks[name], masks["predict"])]
        median = 1000 * statistics.median(np.diff(ends))
        rows.append((name, f"{np.mean(same):.3%}", f"{min(same):.3%}", f"{median:.0f}"))
    print(table(rows, "<>>>"))


if __name__ == "__main__":
    main()
