"""Every method on the demo's scenes, with one network and the same steps for each.

The source looks unlike the target, so adaptation has room to help. All methods get the same
flips and rescaling, so that none gains by its augmentation alone.
"""

from benchmarks import runs
from tada_jax.report.tables import table

COMMON = ["steps=2000", "model.head=plain", "data.flip=true", "data.zoom=1.4", "data.crop=64"]
COMMON += ["data.source_size=128,64", "data.target_size=128,64"]
TABLES = {  # by the target's labels. Each control comes before the methods that it is for.
    "data.shots=10": [
        *("source", "adaptseg", "advent", "iast", "fda", "dacs"),
        *("source_lr", "tada", "tada_plus"),
    ],
    "data.shots=0 data.labelled=5": [
        *("target", "cutmix", "dst_cbc", "joint", "adaptseg_target", "mme"),
        *("dual_mixing method.rounds=2", "dual_vanilla method.rounds=2", "tada_plus"),
    ],
}


def main() -> None:
    options = runs.parser(__doc__).parse_args()
    rows, given = [["labels", "variant", *runs.COLUMNS]], options.set
    for labels, variants in TABLES.items():
        options.set = [*COMMON, *labels.split(), *given]
        for variant in variants:
            each = runs.results(options, "demo", variant, "demo")
            rows.append([labels, variant, *runs.row(each)])
            rows += [["", f"  {name}", *runs.row(own)] for name, own in runs.stages(each).items()]
    print(table(rows, "<<>>>>"))


if __name__ == "__main__":
    main()
