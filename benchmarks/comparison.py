"""Every method on CamVid to KITTI, with one backbone and the same steps for each network.

The default sizes are small enough for a CPU. `--set` overrides them, and must give `data_root`.
"""

import argparse

from benchmarks import accuracy

SMALL = ["steps=200", "data.crop=98", "data.source_size=252,196", "data.target_size=462,140"]
TABLES = {  # each begins with its supervised controls
    "camvid_kitti_semi": [
        *("target", "joint", "cutmix", "dst_cbc", "adaptseg_target", "mme"),
        *("dual_mixing method.rounds=2", "tada_plus"),
    ],
    "camvid_kitti": ["source", "adaptseg", "advent", "iast", "fda", "dacs", "tada", "tada_plus"],
}


def main() -> None:
    given = vars(accuracy.parser(__doc__, [0]).parse_args())
    given["set"] = SMALL + given["set"]
    tables = [
        f"{config}\n{accuracy.compare(argparse.Namespace(**given, config=config, variants=names))}"
        for config, names in TABLES.items()
    ]
    print(*tables, sep="\n\n")


if __name__ == "__main__":
    main()
