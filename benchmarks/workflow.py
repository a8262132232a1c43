"""Times everything that a user waits for, through the real commands, on generated files.

A first run fills the caches of images and of compiled programs. The timed runs then find them warm.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks import turns
from tada_jax import builtin
from tada_jax.config import loading, setup
from tada_jax.config.resolve import resolve
from tada_jax.config.settings import read
from tada_jax.data import parallel, sizes
from tada_jax.errors import Problems
from tada_jax.sampling.streams import open_streams
from tada_jax.task.inventory import fingerprints

FROM_PYTHON = """
import sys, time, numpy as np
from tada_jax.data.assets import File
from tada_jax.inference.predictor import Predictor
predictor, image = Predictor.load(sys.argv[1]), File(sys.argv[2]).image()
times = [time.perf_counter() for _ in range(6) if predictor(image).size]
print(np.median(np.diff(times)))
"""


def generate(
    root: Path, counts: dict[str, int], size: sizes.Size, classes: int, distinct: int = 1
) -> Path:
    """Grainy, blocky PNGs, of which each split has `distinct` ones and then copies.

    The first three source classes are split in two.
    """
    rng = np.random.default_rng(0)
    for split, count in counts.items():
        shown = classes - 3 if split == "source" else classes
        labels = sizes.resize_labels(np.resize(rng.permutation(shown), (16, 32)).astype("u1"), size)
        image = rng.integers(240, size=(classes, 3))[labels] + rng.integers(
            8, size=(*labels.shape, 3)
        )
        for kind, pixels in {"images": image.astype("u1"), "labels": labels}.items():
            (root / split / kind).mkdir(parents=True)
            shifted = (np.roll(pixels, shift, 1) for shift in range(min(distinct, count)))
            contents = [cv2.imencode(".png", own)[1].tobytes() for own in shifted]
            for index in range(count):
                (root / split / kind / f"{index}.png").write_bytes(contents[index % distinct])

    def files(split: str) -> dict[str, str]:
        return {"images": f"{split}/images/*", "labels": f"{split}/labels/*"}

    names = [f"class {index}" for index in range(classes)]
    task = {
        "source": {"train": files("source"), "classes": names[:-3]},
        "target": {"train": files("target"), "val": files("val"), "classes": names},
        "map": {names[index]: [names[index], names[-1 - index]] for index in range(3)},
        "shots": {"per_class": 5},
    }
    (root / "task.yaml").write_text(json.dumps(task))
    return root / "task.yaml"


def command(*arguments: object, stop: bool = False) -> dict[str, float]:
    """Runs `tada`. Gives its seconds and its memory, or with `stop` those to its first step."""
    words = [sys.executable, builtin.ROOT / "run.py", *arguments]
    start, output = time.perf_counter(), b""
    with subprocess.Popen(
        list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as run:
        assert run.stdout
        while chunk := os.read(run.stdout.fileno(), 4096):
            output = output[-4096:] + chunk
            if stop and b"Step 1 of" in output:
                run.kill()
                return {"first step": time.perf_counter() - start}
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit(output.decode(errors="replace"))
    return {"whole": time.perf_counter() - start, "MB": usage.ru_maxrss / 1000}


def open_data(options: argparse.Namespace, settings: list[tuple[str, str]]) -> float:
    """The seconds that `train` spends on listing, checking and caching its training files."""
    start = time.perf_counter()
    loaded = read(loading.load_config(options.config, dict(settings)), Problems())
    task, inventory = setup.load_task(loaded, Problems())
    sampling = setup.sampling(resolve(loaded, task, inventory, None))
    fingerprints(task, inventory)
    open_streams(("source", "target", "shots"), task, inventory, setup.open_cache(loaded), sampling)
    return time.perf_counter() - start


def measure(options: argparse.Namespace, root: Path) -> Iterator[tuple[str, str]]:
    counts = {"source": options.source, "target": 50, "val": options.val}
    task = generate(root / "data", counts, tuple(options.size), options.classes)
    settings = [("task", str(task)), ("model.weights", ""), ("steps", str(options.steps))]
    settings += [setting.partition("=")[::2] for setting in options.set]
    yield f"build the cache, {parallel.THREADS} threads", f"{open_data(options, settings):.1f} s"
    yield "open the warm cache", f"{open_data(options, settings):.2f} s"
    workdir = root / "run"
    train = ["train", f"--config={options.config}", f"--workdir={workdir}"]
    train += [f"--config.{key}={value}" for key, value in settings]
    one_step = [*train, "--config.log_every=1"]
    yield "first step, compiling", f"{command(*one_step, stop=True)['first step']:.1f} s"
    shutil.rmtree(workdir)
    turns.wait(options)

    warm = command(*one_step, stop=True)
    yield "first step, compilation cache warm", f"{warm['first step']:.1f} s"
    shutil.rmtree(workdir)
    warm = command(*train)
    yield "host memory of training", f"{warm['MB']:.0f} MB"
    logged = [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    step = statistics.mean(1000 / line["steps_per_second"] for line in logged[1:] or logged)
    yield "a step of the whole loop", f"{step:.1f} ms"
    evaluate = command("evaluate", f"--workdir={workdir}")
    yield "evaluate command", f"{evaluate['whole']:.1f} s"
    images = task.parent / "val/images"
    predict = command(
        "predict", f"--workdir={workdir}", f"--images={images}", f"--out={root}/masks"
    )
    yield "predict command, same images", f"{predict['whole']:.1f} s"
    seconds = subprocess.check_output(
        [sys.executable, "-c", FROM_PYTHON, workdir, images / "0.png"]
    )
    yield "one image from Python", f"{1000 * float(seconds):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="gta5_coarse_to_fine", help="its task is replaced")
    parser.add_argument("--size", nargs=2, type=int, default=[2048, 1024], help="of the files")
    for name, default in {"source": 200, "val": 500, "classes": 19, "steps": 600}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    turns.add_option(parser)
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the commands need the card too
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        for what, time_taken in measure(options, Path(folder)):
            print(f"{what:40}{time_taken:>10}", flush=True)


if __name__ == "__main__":
    main()
