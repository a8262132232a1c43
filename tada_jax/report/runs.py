"""What a report knows of a run."""

import json
from typing import Any, NamedTuple

from tada_jax.config.settings import Settings
from tada_jax.console import log
from tada_jax.errors import UserError
from tada_jax.report import samples
from tada_jax.run.workdir import Workdir
from tada_jax.taxonomy import Taxonomy

Curve = list[tuple[int, float]]  # steps and values


class Run(NamedTuple):
    name: str
    settings: Settings
    taxonomy: Taxonomy
    results: dict[str, Any]  # empty if it has not been scored
    curves: dict[str, list[Curve]]  # one for each stage that logs the name
    samples: samples.Samples | None
    note: str  # why there are no samples


def read(name: str, workdir: Workdir, settings: Settings) -> Run:
    results = workdir.results()
    if results and results["step"] < (steps := [*workdir.stages.values()][-1]):
        name += f" (scored at step {results['step']} of {steps})"
    found, note = None, ""
    try:
        found = samples.gather(workdir, settings, results.get("images", {}))
    except UserError as error:
        note = str(error)
        log.info(f"{name} has no pictures: {note}")
    return Run(name, settings, workdir.taxonomy(), results, _curves(workdir), found, note)


def results_table(runs: list[Run]) -> list[list[str]]:
    """A header and a row for each scored run, as papers print them. Empty if none is scored."""
    scored = [run for run in runs if run.results]
    marked = {run.taxonomy.target[i] for run in scored for i in run.taxonomy.inconsistent}
    classes = list(dict.fromkeys(name for run in scored for name in run.taxonomy.target))
    means = list(dict.fromkeys(title for run in scored for title in run.results["means"]))
    header = ["run", *(name + " *" * (name in marked) for name in classes), "mIoU"]
    header += ["mIoU *"] * bool(marked) + [f"mIoU, {title}" for title in means]

    def row(run: Run) -> list[str]:
        values = [*map(run.results["iou"].get, classes), run.results["miou"]]
        values += [run.results["miou_inconsistent"]] * bool(marked)
        values += map(run.results["means"].get, means)
        return [run.name, *("" if value is None else f"{value:.1f}" for value in values)]

    return [header, *map(row, scored)] if scored else []


def _curves(workdir: Workdir) -> dict[str, list[Curve]]:
    """The stages lie end to end."""
    curves: dict[str, list[Curve]] = {}
    done = 0
    for stage in map(workdir.stage, workdir.stages):
        text = (stage.path / "metrics.jsonl").read_text() if stage.has("metrics.jsonl") else ""
        rows = [json.loads(line) for line in text.splitlines() if line.endswith("}")]
        for name in dict.fromkeys(name for row in rows for name in row if name != "step"):
            curve = [(done + row["step"], row[name]) for row in rows if name in row]
            curves.setdefault(name, []).append(curve)
        done += rows[-1]["step"] if rows else 0
    return curves
