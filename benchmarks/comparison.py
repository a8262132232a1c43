"""Every method on the demo's scenes, with one network and the same steps for each.

The source looks unlike the target, so adaptation has room to help. All methods get the same
flips and rescaling, so that none gains by its augmentation alone.
"""

import dataclasses
import functools
import statistics
from pathlib import Path
from typing import Any

import jax

from benchmarks import runs
from tada_jax.commands.scoring import Scorer
from tada_jax.config import setup
from tada_jax.errors import Problems
from tada_jax.inference.predictor import Predictor
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables
from tada_jax.report.tables import table
from tada_jax.run.workdir import Workdir
from tada_jax.sampling.batches import batch_at
from tada_jax.sampling.streams import open_streams

COMMON = ["steps=2000", "model.head=plain", "data.flip=true", "data.zoom=1.4", "data.crop=64"]
COMMON += ["data.source_size=128,64", "data.target_size=128,64"]
DUAL = "dual_mixing method.rounds=2"
TABLES = {  # by the task and its target's labels. Each control comes before the methods it is for.
    "demo data.shots=10": [
        *("source", "adaptseg", "advent", "iast", "fda", "dacs"),
        *("source_lr", "tada", "tada_plus"),
    ],
    "demo data.shots=0 data.labelled=5": [
        *("target", "cutmix", "dst_cbc", "joint", "adaptseg_target", "mme", DUAL),
        *("dual_vanilla method.rounds=2", "tada_plus"),
        *(f"{variant} method.randomise=true" for variant in ("joint", DUAL)),
    ],
    "same_classes data.labelled=5": ["joint", "adaptseg_target", DUAL, "oracle"],
}


def with_target_statistics(workdir: Path) -> float:
    """The mIoU once BatchNorm's running statistics are taken from target images alone.

    A method that passes both domains through its network ends with a blend of their statistics,
    which can cost more than its loss gains.
    """
    settings, predictor = Workdir(workdir).settings(), Predictor.load(workdir)
    task, inventory = setup.load_task(settings, Problems())
    streams = open_streams(
        ["target"], task, inventory, setup.open_cache(settings), setup.sampling(settings)
    )
    variables = predictor.variables
    for step in range(40):
        images = batch_at(streams, 0, step, 8, settings.data.crop)["target"].images
        variables = variables | _tracked(predictor.model, variables, images)
    predictor = dataclasses.replace(predictor, members=(variables,))
    return Scorer(settings, task, inventory.val).score(predictor)["miou"]


@functools.partial(jax.jit, static_argnums=0)
def _tracked(model: Segmenter, variables: Variables, images: jax.Array) -> Any:
    return model.apply(variables, images / 255, 1, mutable=["statistics"])[1]


def main() -> None:
    options = runs.parser(__doc__).parse_args()
    rows, given = (
        [["task", "variant", *runs.COLUMNS, "with the target's statistics"]],
        options.set,
    )
    for labels, variants in TABLES.items():
        task, *settings = labels.split()
        options.set = [*COMMON, *settings, *given]
        for variant in variants:
            each = runs.results(options, "demo", variant, task)
            adapted = statistics.mean(with_target_statistics(own["workdir"]) for own in each)
            rows.append([labels, variant, *runs.row(each), f"{adapted:.1f}"])
            rows += [
                ["", f"  {name}", *runs.row(own), ""] for name, own in runs.stages(each).items()
            ]
    print(table(rows, "<<>>>>>"))


if __name__ == "__main__":
    main()
