"""What a run tells while it trains: a progress bar, metrics.jsonl and TensorBoard events."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from clu.metrics import Average
from tqdm import tqdm

from tada_jax.console import log, shows_progress
from tada_jax.errors import UserError
from tada_jax.taxonomy import Colour, palette
from tada_jax.training.step import Report

PICTURES = 25  # how many times a run logs its pictures, at most


class Totals(NamedTuple):
    """Of each scalar, since the last log step."""

    averages: dict[str, Average]
    finite_steps: dict[str, jax.Array]  # how many came before the first that was not


@jax.jit
def _accumulate(totals: Totals | None, scalars: dict[str, jax.Array]) -> Totals:
    averages = {name: Average.from_model_output(value) for name, value in scalars.items()}
    if totals:
        averages = {name: totals.averages[name].merge(new) for name, new in averages.items()}
    finite_steps = {
        name: jnp.isfinite(mean.total) + (totals.finite_steps[name] if totals else jnp.int32(0))
        for name, mean in averages.items()
    }
    return Totals(averages, finite_steps)


class Log:
    """Averages the steps' scalars on the device, and fetches them only in `flush`.

    Only the first host writes.
    """

    def __init__(self, folder: Path, start: int, steps: int, colours: tuple[Colour, ...]) -> None:
        self._palette, self._steps, silent = palette(colours), steps, jax.process_index() > 0
        hidden = silent or not shows_progress()
        self._bar = tqdm(
            None, "train", steps, initial=start, unit="step", disable=hidden or None, mininterval=1
        )
        self._totals: Totals | None = None
        self._since = start, time.perf_counter()
        self._file, self._silent = folder / "metrics.jsonl", silent
        self._events: Any = None
        if silent:
            return
        with self._file.open("ab+") as file:  # drop what a killed run logged past its checkpoint
            file.seek(0)
            kept = (
                line for line in file if line.endswith(b"}\n") and json.loads(line)["step"] <= start
            )
            file.truncate(sum(map(len, kept)))

    def add(self, report: Report) -> None:
        # Waiting for the step before keeps the device one step ahead and the bar truthful.
        jax.block_until_ready(self._totals)
        self._totals = _accumulate(self._totals, report.scalars)
        self._bar.update()

    def flush(self, step: int, report: Report, validate: Callable[[], float] | None) -> None:
        """Logs the means since the last call, and raises if one is not finite."""
        averages, finite_steps = jax.device_get(self._totals)
        (before, then), now = self._since, time.perf_counter()
        self._totals, self._since = None, (step, now)
        if (least := min(finite_steps.values())) < step - before:
            broken = [name for name, count in finite_steps.items() if count == least]
            raise UserError(
                f"{', '.join(broken)} stopped being finite at step {before + least + 1}. "
                "No checkpoint was written past that point. Try lower rates in a new workdir."
            )
        means = {name: float(mean.total / mean.count) for name, mean in averages.items()}
        means["steps_per_second"] = (step - before) / (now - then)
        if validate:
            means["val_miou"] = validate()
            self._since = step, time.perf_counter()
        self._bar.set_postfix(loss=means["loss"], refresh=False)
        if self._silent:
            return
        if self._bar.disable:  # as when the output goes to a file
            score = f", mIoU about {means['val_miou']:.1f}" if validate else ""
            log.info(f"Step {step} of {self._steps}: loss {means['loss']:.3f}{score}")
        with self._file.open("a") as file:
            file.write(json.dumps({"step": step} | means) + "\n")
        if not self._events:
            self._events = import_tensorboardx().SummaryWriter(
                str(self._file.with_name("tensorboard")), purge_step=before + 1
            )
        for name, value in means.items():
            self._events.add_scalar(name, value, step)
        if step * PICTURES // self._steps > before * PICTURES // self._steps:
            for name, picture in jax.device_get(report.pictures).items():
                rgb = picture if picture.ndim == 3 else self._palette[picture]
                self._events.add_image(f"pictures/{name}", rgb, step, dataformats="HWC")

    def close(self) -> None:
        self._bar.close()
        if self._events:
            self._events.close()


def import_tensorboardx() -> Any:
    """It is slow to import, so it waits until after the first step.

    It would import PyTorch too, if installed, only to name a type. That takes a second and 500 MB.
    """
    modules: dict[str, Any] = sys.modules
    modules.setdefault("torch", None)  # which makes it look absent
    try:
        import tensorboardX
    finally:
        if modules["torch"] is None:
            del modules["torch"]
    return tensorboardX
