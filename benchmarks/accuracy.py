"""Trains each variant with each seed, skips the runs that are finished, and prints the table.

A variant is one of the config's, or one of the ablations below, optionally followed by overrides:
`"tada_plus data.zoom=2"`. The seed also draws the shots.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tada_jax
from tada_jax.report.tables import table

ABLATIONS = {
    "no_shot_loss": "tada_plus method.marked_weight=0 method.unmarked_weight=0 "
    "method.dice_weight=0",
    "no_dice": "tada_plus method.dice_weight=0",
    "no_aim": "tada_plus data.aim_shots=false",
    "no_set_loss": "tada_plus method.randomise=true",
    "no_flip_zoom": "tada_plus data.flip=false data.zoom=1",
}


def folder(options: argparse.Namespace, variant: str, seed: int) -> Path:
    name = " ".join([Path(options.config).stem, variant, *(s for s in options.set if "/" not in s)])
    return options.workdir / re.sub(r"[^\w.=,-]+", "+", name) / str(seed)


def train(options: argparse.Namespace, variant: str) -> None:
    name, *settings = ABLATIONS.get(variant, variant).split()
    for seed in options.seeds:
        workdir, start = folder(options, variant, seed), time.perf_counter()
        if (workdir / "results.json").exists():
            continue
        overrides = dict(setting.partition("=")[::2] for setting in (*options.set, *settings))
        config = tada_jax.load_config(f"{options.config}:{name}", overrides | {"seed": seed})
        resumed = workdir.exists()
        tada_jax.train(config, workdir)
        if not resumed:
            (workdir / "seconds.json").write_text(json.dumps(time.perf_counter() - start))


def row(options: argparse.Namespace, variant: str) -> list[str]:
    folders = [folder(options, variant, seed) for seed in options.seeds]
    results = [json.loads((f / "results.json").read_text()) for f in folders]
    times = [json.loads(file.read_text()) for f in folders if (file := f / "seconds.json").exists()]

    def spread(key: str) -> str:
        values = [result[key] for result in results if result[key] is not None]
        deviation = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
        return f"{statistics.mean(values):.1f}{deviation}" if values else "-"

    means = {
        name: statistics.mean(r["iou"][name] or 0 for r in results) for name in results[0]["iou"]
    }
    worst = min(means, key=means.__getitem__)
    minutes = f"{statistics.mean(times) / 60:.1f}" if times else "-"
    return [
        variant,
        spread("miou"),
        spread("miou_inconsistent"),
        f"{worst} {means[worst]:.1f}",
        minutes,
    ]


def parser(description: str | None, seeds: list[int]) -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(description=description)
    common.add_argument("--seeds", nargs="+", type=int, default=seeds)
    common.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for every run")
    common.add_argument("--workdir", type=Path, default=Path("runs/accuracy"))
    common.add_argument("--jobs", type=int, default=1, help="variants to train at the same time")
    return common


def compare(options: argparse.Namespace) -> str:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(train, [options] * len(options.variants), options.variants))
    header = ["variant", "mIoU", "inconsistent", "worst class", "minutes a run"]
    return table([header, *(row(options, variant) for variant in options.variants)], "<>><>")


def main() -> None:
    arguments = parser(__doc__, [0, 1, 2])
    arguments.add_argument("--config", default="camvid_kitti")
    variants = ["source", "dacs", "tada", "tada_plus", "oracle", *ABLATIONS]
    arguments.add_argument("--variants", nargs="+", default=variants)
    print(compare(arguments.parse_args()))


if __name__ == "__main__":
    main()
