"""What the accuracy benchmarks share: each run is a workdir, and a finished one is not repeated."""

import argparse
import json
import re
import statistics
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tada_jax

# A variant is one of the config's or one of these, optionally followed by overrides.
ABLATIONS = {
    "supervised": "tada_frozen method.unmarked_weight=0 method.dice_weight=0 "
    "method.self_training_from=1",
    "no_self_training": "tada_frozen method.self_training_from=1",
    "no_shot_loss": "tada_plus method.marked_weight=0 method.unmarked_weight=0 "
    "method.dice_weight=0",
    "no_dice": "tada_plus method.dice_weight=0",
    "no_aim": "tada_plus data.aim_shots=false",
    "no_set_loss": "tada_plus method.randomise=true",
    "no_flip_zoom": "tada_plus data.flip=false data.zoom=1",
}


def parser(description: str | None) -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(description=description)
    common.add_argument(
        "--seeds", nargs="+", type=int, default=[0], help="they also draw the shots"
    )
    common.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for every run")
    common.add_argument("--workdir", type=Path, default=Path("runs/accuracy"))
    return common


def results(
    options: argparse.Namespace, config: str, variant: str, task: str
) -> list[dict[str, Any]]:
    """Each seed's results.json, with its `workdir`, and the `seconds` that a whole run took."""
    name, *settings = ABLATIONS.get(variant, variant).split()
    changed = overrides([*options.set, *settings])
    words = [f"{key}={value}" for key, value in changed.items() if key != "data_root"]
    title = " ".join(filter(None, [Path(config).stem, Path(task).stem, name, *words]))
    each = []
    for seed in options.seeds:
        workdir = options.workdir / re.sub(r"[^\w.=,-]+", "+", title) / str(seed)
        scores, timing = workdir / "results.json", workdir / "seconds.json"
        if not scores.exists():
            fresh, start = not workdir.exists(), time.perf_counter()
            given = changed | {"seed": seed} | {"task": task_file(task)}
            tada_jax.train(tada_jax.load_config(f"{config}:{name}", given), workdir)
            if fresh:
                timing.write_text(json.dumps(time.perf_counter() - start))
        seconds = json.loads(timing.read_text()) if timing.exists() else None
        each.append(json.loads(scores.read_text()) | {"seconds": seconds, "workdir": workdir})
    return each


def overrides(settings: Iterable[str]) -> dict[str, object]:
    """From words such as steps=300."""
    return dict(setting.partition("=")[::2] for setting in settings)


def task_file(task: str) -> str:
    """The suite's file of that name, if it has one."""
    own = Path(__file__).parent / "tasks" / f"{task}.yaml"
    return str(own) if own.exists() else task


def stages(each: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """Each seed's scores of the earlier stages, by stage."""
    return {name: [own["stages"][name] for own in each] for name in each[0]["stages"]}


def row(each: list[dict[str, Any]]) -> list[str]:
    """The values under COLUMNS."""
    scores = ", ".join(f"{own['miou']:.1f}" for own in each)
    means = (
        _mean(own.get(key) for own in each) for key in ("miou", "miou_inconsistent", "seconds")
    )
    return [scores, *means]


COLUMNS = ["mIoU by seed", "mean", "inconsistent", "seconds a run"]


def _mean(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{statistics.mean(known):.1f}" if known else "-"
