"""What a run tells while it trains: a progress bar, metrics.jsonl and TensorBoard events."""

import json
import math
import time
from pathlib import Path

import jax
from clu.metrics import Average
from tensorboardX import SummaryWriter
from tqdm import tqdm

from tada_jax.errors import UserError
from tada_jax.taxonomy import Colour, palette
from tada_jax.training.step import Report

PICTURES = 25  # how many times a run logs its pictures, at most

Averages = dict[str, Average]


@jax.jit
def _accumulate(averages: Averages | None, scalars: dict[str, jax.Array]) -> Averages:
    new = {name: Average.from_model_output(value) for name, value in scalars.items()}
    return {name: averages[name].merge(new[name]) for name in new} if averages else new


class Log:
    """Averages the steps' scalars on the device, and fetches them only in `flush`.

    Without a `folder` it writes nothing, which suits every host but the first.
    """

    def __init__(
        self, folder: Path | None, start: int, steps: int, colours: tuple[Colour, ...]
    ) -> None:
        self._palette, self._steps = palette(colours), steps
        self._bar = tqdm(
            None, "train", steps, initial=start, unit="step", disable=not folder, mininterval=1
        )
        self._averages: Averages | None = None
        self._since = start, time.perf_counter()
        self._file = folder and folder / "metrics.jsonl"
        self._events = folder and SummaryWriter(str(folder / "tensorboard"), purge_step=start + 1)
        if self._file and self._file.exists():  # drop what a killed run logged past its checkpoint
            lines = self._file.read_text().splitlines(keepends=True)
            kept = [
                line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= start
            ]
            self._file.write_text("".join(kept))

    def add(self, report: Report) -> None:
        # Waiting for the step before keeps the device one step ahead and the bar truthful.
        jax.block_until_ready(self._averages)
        self._averages = _accumulate(self._averages, report.scalars)
        self._bar.update()

    def flush(self, step: int, report: Report) -> None:
        """Logs the means since the last call, and raises if one is not finite."""
        means = {
            name: float(mean.compute()) for name, mean in jax.device_get(self._averages).items()
        }
        (before, then), now = self._since, time.perf_counter()
        self._averages, self._since = None, (step, now)
        if broken := [name for name, value in means.items() if not math.isfinite(value)]:
            raise UserError(
                f"{', '.join(broken)} stopped being finite between steps {before + 1} and {step}. "
                "Try lower rates in a new workdir. No checkpoint was written past that point."
            )
        means["steps_per_second"] = (step - before) / (now - then)
        self._bar.set_postfix(loss=means["loss"], refresh=False)
        if not (self._file and self._events):
            return
        with self._file.open("a") as file:
            print(json.dumps({"step": step} | means), file=file)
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
