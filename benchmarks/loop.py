"""Times a turn of the loop through the real commands: `quick` beside `custom`, and one more shot.

Each cold run has empty caches, but for the downloaded weights. `--set` must give the `data_root`.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from benchmarks import runs
from benchmarks.workflow import command, generate
from tada_jax.data.annotations import labelme
from tada_jax.data.cache import cache_home
from tada_jax.data.examples import Example
from tada_jax.report.tables import table
from tada_jax.task import task_file

GENERATED = {"source": 50, "target": 50, "val": 20}
DRAWN = 5  # photos, before the new one


def train(root: Path, name: str, config: str, cache: str, settings: list[str]) -> float:
    os.environ["XDG_CACHE_HOME"] = str(root / cache)
    flags = [f"--config.{setting}" for setting in settings]
    return command("train", f"--config={config}", f"--workdir={root / name}", *flags)["whole"]


def beside_custom(root: Path, settings: list[str]) -> list[str]:
    whole = train(root, "custom", "custom", "one", settings)
    cold = train(root, "cold", "custom:quick", "another", settings)
    more = train(root, "more", "custom:quick", "another", [*settings, "data.shots=6"])
    return [f"{whole:.0f}", *(f"{own:.0f} ({own / whole:.0%})" for own in (cold, more))]


def to_a_new_mask(root: Path, task: task_file.Task, settings: list[str]) -> list[str]:
    """The tutorial's first task, with the target's photos and its labels as labelme files."""
    examples, classes = task.target.examples("train", True), task.taxonomy.target
    (photos := root / "photos").mkdir()
    for example in examples:
        (photos / os.path.basename(example.image.place)).write_bytes(example.image.read())

    def draw(example: Example) -> None:
        photo, labels = photos / os.path.basename(example.image.place), example.labels()
        drawn = labelme.write(labels * (labels < len(classes)), classes, 0, photo.name)
        photo.with_suffix(".json").write_text(json.dumps(drawn))

    target = {"train": {"images": "photos/*"}, "background": classes[0]}
    file = root / "drawn.yaml"
    file.write_text(json.dumps({"target": target, "shots": {"labels": "photos/*.json"}}))
    settings = [own for own in settings if not own.startswith("data_root=")]
    seconds, new = [], os.path.basename(examples[-1].image.place)
    for name, drawn in {"first": examples[:DRAWN], "next": examples[DRAWN : DRAWN + 1]}.items():
        for example in drawn:
            draw(example)
        training = train(root, name, "custom:quick", "third", [f"task={file}", *settings])
        flags = f"--workdir={root / name}", f"--images={photos / new}", f"--out={root}/masks"
        seconds.append(f"{training + command('predict', *flags)['whole']:.0f}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=["crops"], help="or generated")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    os.environ.setdefault("HF_HOME", str(cache_home().with_name("huggingface")))
    rows = [["seconds", "custom", "quick", "one more shot", "first mask", "next mask"]]
    data_root = runs.overrides(options.set).get("data_root", "")
    for task in options.tasks:
        with tempfile.TemporaryDirectory() as folder:
            root, file = Path(folder), runs.task_file(task)
            if task == "generated":
                file = str(generate(root / "data", GENERATED, (640, 480), 6, distinct=50))
            row = beside_custom(root, [f"task={file}", *options.set])
            print(task, *row, flush=True)  # in case it is stopped
            row += to_a_new_mask(root, task_file.load(file, str(data_root)), options.set)
        rows.append([task, *row])
    print(table(rows, "<>>>>>"))


if __name__ == "__main__":
    main()
