"""Every method on CamVid to KITTI, with one backbone and the same steps for each network.

The default sizes are small enough for a CPU. `--set` overrides them, and must give `data_root`.
"""

from benchmarks import runs
from tada_jax.report.tables import table

SMALL = ["steps=200", "data.crop=98", "data.source_size=252,196", "data.target_size=462,140"]
TABLES = {  # each begins with its supervised controls
    "camvid_kitti_semi": [
        *("target", "joint", "cutmix", "dst_cbc", "adaptseg_target", "mme"),
        *("dual_mixing method.rounds=2", "tada_plus"),
    ],
    "camvid_kitti": ["source", "adaptseg", "advent", "iast", "fda", "dacs", "tada", "tada_plus"],
}


def main() -> None:
    options = runs.parser(__doc__).parse_args()
    options.set = SMALL + options.set
    rows = [
        [config, variant, *runs.row(runs.results(options, config, variant))]
        for config, variants in TABLES.items()
        for variant in variants
    ]
    print(table([["config", "variant", *runs.COLUMNS], *rows], "<<>>>>"))


if __name__ == "__main__":
    main()
