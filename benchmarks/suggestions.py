"""Whether five suggested images teach `quick` more than five random ones.

True labels stand in for the person, who starts from two shots a class and then labels every class
in each new image. `--set` must give the `data_root`.
"""

import argparse
import json
import statistics
from pathlib import Path

import numpy as np

import tada_jax
from benchmarks import runs
from tada_jax.report.tables import table
from tada_jax.run.workdir import Workdir

COUNT = 5
DRAWS = 2  # of random images, for each seed


def scores(options: argparse.Namespace, task: str, seed: int) -> list[float]:
    """The mIoU at first, with random images, and with the suggested ones."""
    folder = options.workdir / f"suggestions+{Path(task).stem}" / str(seed)
    given = runs.overrides(options.set) | {"task": runs.task_file(task), "seed": seed}

    def miou(name: str, setting: dict[str, object]) -> float:
        config = tada_jax.load_config("custom:quick", given | {"val_points": 0} | setting)
        return (tada_jax.train(config, folder / name) or {})["miou"]

    first, run = miou("first", {"data.shots": 2}), Workdir(folder / "first")
    truth = {own.name: own for own in run.task(run.settings()).target.examples("train", True)}

    def with_labels_on(images: list[str], name: str) -> float:
        shots = run.read("shots.json")
        for image in images:
            present = np.unique(truth[image].labels())
            for index, title in enumerate(run.taxonomy().target):
                shots.setdefault(title, []).extend([image] * (index in present))
        (listing := folder / f"{name}.json").write_text(json.dumps(shots))
        return miou(name, {"data.shot_list": listing})

    used = {image for images in run.read("shots.json").values() for image in images}
    rng, rest = np.random.default_rng(seed), [image for image in truth if image not in used]
    draws = [rng.permutation(rest)[:COUNT].tolist() for _ in range(DRAWS)]
    random = [with_labels_on(images, f"random_{draw}") for draw, images in enumerate(draws)]
    suggested = tada_jax.suggest(run.path, folder / "to_label", COUNT)
    return [first, statistics.mean(random), with_labels_on(suggested, "suggested")]


def main() -> None:
    parser = runs.parser(__doc__)
    parser.add_argument("--tasks", nargs="+", default=["camvid_kitti", "crops", "aerial"])
    options = parser.parse_args()
    rows = [["task", "at first", "random", "suggested", "its lead, by seed"]]
    for task in options.tasks:
        each = np.array([scores(options, task, seed) for seed in options.seeds])
        leads = ", ".join(f"{lead:+.1f}" for lead in each[:, 2] - each[:, 1])
        rows.append([task, *(f"{mean:.1f}" for mean in each.mean(0)), leads])
    print(table(rows, "<>>>>"))


if __name__ == "__main__":
    main()
