"""Times one training step, ours beside PyTorch's, on whatever device is present.

Each form is a process of its own. They compile at the same time, and then take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE
from typing import Any, NamedTuple

import numpy as np

from benchmarks import turns
from tada_jax import methods, models
from tada_jax.models.compute import Compute
from tada_jax.models.segmenter import Segmenter
from tada_jax.report.tables import table
from tada_jax.run import devices
from tada_jax.sampling.batches import Crops
from tada_jax.sampling.feature_crops import FeatureCrops
from tada_jax.taxonomy import UNLABELLED, Taxonomy, distinct_colour

# A PyTorch form is float32 or bfloat16, then any of: last (channels last, which all but plain
# float32 have), apart (a call for each pass), compile (torch.compile) and graphs (CUDA graphs).
FORMS = {
    "cpu": "jax {dtype} {dtype}-last-apart {dtype}-apart-compile",
    "gpu": "jax bfloat16 bfloat16-graphs bfloat16-compile-graphs bfloat16-apart-compile-graphs",
}
ROUND_SECONDS = 0.4


class Contender(NamedTuple):
    device: str
    run: Callable[[int], float]  # takes that many steps, waits for them, and gives the last loss
    memory: Callable[[], int]  # the most bytes that the device has held; 0 on a CPU


def workload(classes: int, batch: int, crop: int) -> tuple[Taxonomy, dict[str, Crops]]:
    """Random images under blocky labels. The first three source classes are split in two."""
    splits = min(3, classes // 2)
    candidates = [(c, classes - 1 - c) if c < splits else (c,) for c in range(classes - splits)]
    names = tuple(map(str, range(classes)))
    colours = tuple(map(distinct_colour, range(classes)))
    taxonomy = Taxonomy(names[: len(candidates)], names, tuple(candidates), colours)
    rng = np.random.default_rng(0)

    def crops(values: list[int]) -> Crops:
        block = np.arange(crop) * 6 // crop
        labels = rng.choice(np.array(values, np.uint8), (batch, 6, 6))[:, block][:, :, block]
        images = rng.integers(256, size=(batch, crop, crop, 3), dtype=np.uint8)
        return Crops(images, labels, np.zeros(batch, np.uint8), np.ones(batch, bool), images)

    return taxonomy, {
        "source": crops([*range(len(candidates)), UNLABELLED]),
        "target": crops([UNLABELLED]),
        "shots": crops([0] + [UNLABELLED] * 5),
    }


def prepare(
    options: argparse.Namespace, compute: Compute
) -> tuple[Segmenter, Taxonomy, dict[str, Any]]:
    """The network, the classes and one batch."""
    taxonomy, batch = workload(options.classes, options.batch, options.crop)
    frozen = methods.reads_features(options.method)
    head, share = "pixels" if frozen else "plain", options.frozen_share
    model = models.build_network(options.model, options.classes, compute, head, frozen_share=share)
    if not frozen:
        return model, taxonomy, batch
    cells, rng = options.crop // model.backbone.stride, np.random.default_rng(0)
    shape = options.batch, cells, cells, len(model.backbone.level_weights)
    complete = np.tile(np.arange(options.classes) == 0, (options.batch, 1))
    with_features = {
        name: FeatureCrops(
            crops.images, crops.labels, complete, rng.normal(size=shape).astype("f2")
        )
        for name, crops in batch.items()
    }
    return model.clone(frozen=True), taxonomy, with_features


def ours(options: argparse.Namespace) -> Contender:
    import jax

    from tada_jax.models.weights import initial_variables
    from tada_jax.training import optimizer, state, step

    compute = Compute.here(options.dtype, options.remat)
    model, taxonomy, batch = prepare(options, compute)
    method = methods.build_method(taxonomy, True, options.method).stages()[0].method.at(1.0)
    name = "sgd" if options.method == "tada" else "adamw"
    descent = optimizer.build_optimizer(250_000, name, 2.5e-4, 2.5e-3, 5e-4, 0.0, 0.9)
    train_step = step.compile_step(model, descent, 0.99)
    first = state.create_state(
        model, initial_variables(model, "", 0), descent, 0, method.init(model, 0)
    )
    current, batch = jax.device_put((first, batch))
    device = jax.local_devices()[0]

    def run(steps: int) -> float:
        nonlocal current
        for _ in range(steps):
            current, report = train_step(method, current, batch)
        return float(report.scalars["loss"])

    def memory() -> int:
        # The allocator's own peak would count the scratch space of autotuning.
        if device.platform == "cpu":
            return 0
        sizes: Any = train_step.lower(method, current, batch).compile().memory_analysis()
        return sizes.argument_size_in_bytes + sizes.temp_size_in_bytes

    return Contender(f"{device.device_kind}, JAX {jax.__version__}, {compute.dtype}", run, memory)


def pytorch(options: argparse.Namespace) -> Contender:
    import torch

    from benchmarks.torch_frozen import FrozenTrainer
    from benchmarks.torch_step import FineTuner

    torch.backends.cudnn.benchmark = True
    like, taxonomy, batch = prepare(options, Compute())
    gpu = torch.cuda.is_available()
    device = "cuda" if gpu else "cpu"
    trainer = (
        FrozenTrainer(len(like.backbone.level_weights), taxonomy, options.worker, device)
        if like.frozen
        else FineTuner(like, taxonomy, options.method, options.worker, device)
    )
    batch = {
        name: type(crops)(*(torch.tensor(x, device=device) for x in crops))
        for name, crops in batch.items()
    }

    def run(steps: int) -> float:
        if gpu and "graphs" not in options.worker:  # a replay allocates nothing
            torch.cuda.reset_peak_memory_stats()
        return [trainer.step(batch) for _ in range(steps)][-1].item()

    name = f"{torch.cuda.get_device_name() if gpu else 'cpu'}, PyTorch {torch.__version__}"
    return Contender(name, run, torch.cuda.max_memory_allocated if gpu else lambda: 0)


def work(options: argparse.Namespace) -> None:
    """Warms up and says so. Then it times a round for each line that it is sent."""
    devices.keep_freed_memory()  # as `train` does, and for PyTorch too
    contender = (ours if options.worker == "jax" else pytorch)(options)

    def seconds(steps: int) -> float:
        start = time.perf_counter()
        if not np.isfinite(contender.run(steps)):
            raise FloatingPointError("the loss is not finite")
        return (time.perf_counter() - start) / steps

    seconds(2 if "cpu" in contender.device else 4)
    steps = max(1, round(ROUND_SECONDS / seconds(1)))
    print("ready", json.dumps([contender.device, contender.memory()]), flush=True)
    for _ in sys.stdin:
        print(seconds(steps), flush=True)


class Worker:
    """A form's process."""

    def __init__(self, python: str, form: str) -> None:
        command = [python, "-m", "benchmarks.step", *sys.argv[1:], "--worker", form]
        self.process: Any = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True)

    def wait(self, deadline: float) -> tuple[str, int] | None:
        """Its device and its memory, unless it fails or is not ready in time."""
        timer = threading.Timer(deadline - time.monotonic(), self.process.kill)
        timer.start()
        ready = next((line for line in self.process.stdout if line.startswith("ready ")), None)
        timer.cancel()
        return json.loads(ready.removeprefix("ready ")) if ready else None

    def milliseconds(self) -> float:
        print(file=self.process.stdin, flush=True)
        return 1000 * float(self.process.stdout.readline())


def compare(options: argparse.Namespace) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    here, deadline = Compute.here(options.dtype), time.monotonic() + options.patience
    forms = options.forms or FORMS[here.platform].format(dtype=here.dtype).split()
    workers = {f: Worker(sys.executable if f == "jax" else options.peer_python, f) for f in forms}
    answers = ThreadPoolExecutor(len(forms)).map(lambda own: own.wait(deadline), workers.values())
    ready = {form: answer for form, answer in zip(forms, answers) if answer}
    turns.wait(options)

    # Turns put every form through the same spells of a noisy machine.
    rounds = [[workers[form].milliseconds() for form in ready] for _ in range(options.rounds)]
    rows, first = [("form", "ms a step", "range", "ratio", "GB", "device")], 0.0
    for (form, (device, memory)), times in zip(ready.items(), zip(*rounds)):
        median, spread = statistics.median(times), f"{min(times):.1f}-{max(times):.1f}"
        first, size = first or median, f"{memory / 1e9:.1f}" if memory else "-"
        rows.append((form, f"{median:.1f}", spread, f"{median / first:.2f}", size, device))
        workers[form].process.communicate()
    print(table(rows, "<>>>><"))
    if failed := [form for form in forms if form not in ready]:
        sys.exit(f"failed, or not compiled in time: {', '.join(failed)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="resnet101", choices=models.MODELS)
    parser.add_argument("--method", default="tada", choices=("tada", "tada_plus", "tada_frozen"))
    for name, default in {
        "crop": 512,
        "batch": 2,
        "classes": 19,
        "rounds": 5,
        "frozen-share": 0.0,
    }.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--remat", action="store_true")
    parser.add_argument("--forms", nargs="+", help="jax, and PyTorch's as in FORMS")
    parser.add_argument("--patience", type=float, default=3600, help="seconds for compiling")
    turns.add_option(parser)
    parser.add_argument("--peer-python", default=sys.executable, help="that runs PyTorch's forms")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    (work if options.worker else compare)(options)


if __name__ == "__main__":
    main()
