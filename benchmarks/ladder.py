"""TADA's modules, added one at a time, in its paper's conditions at a size that a CPU can run.

Those are DeepLabv2, a source that looks unlike the target, 30 shots a class, and crops of half an
image. `--set` must give the `data_root` for `crops`.
"""

import statistics

from benchmarks import runs
from tada_jax.report.tables import table

# Each rung's mIoU in Gong et al.'s Table 3.
RUNGS = {"source": 29.2, "source_lr": 31.2, "m": 46.9, "m_lr": 53.7, "m_lr_uct": 55.3, "tada": 55.7}
SIZES = {"demo": ("128,64", 64), "crops": ("144,108", 90)}  # of the images and of a crop


def main() -> None:
    parser = runs.parser(__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(SIZES), choices=SIZES)
    options = parser.parse_args()
    rows, given = [["task", "variant", *runs.COLUMNS, "gain", "the paper's gain"]], options.set
    for task in options.tasks:
        size, crop = SIZES[task]
        options.set = ["steps=4000", "model.head=plain", "data.shots=30", f"data.crop={crop}"]
        options.set += [f"data.source_size={size}", f"data.target_size={size}", *given]
        below: tuple[float, ...] = ()
        for variant, published in RUNGS.items():
            each = runs.results(options, "demo", variant, task)
            both = statistics.mean(own["miou"] for own in each), published
            gains = [f"{now - before:+.1f}" for now, before in zip(both, below)] or ["", ""]
            rows.append([task, variant, *runs.row(each), *gains])
            below = both
    print(table(rows, "<<>>>>>>"))


if __name__ == "__main__":
    main()
