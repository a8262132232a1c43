"""`tada check`."""

from pathlib import Path

from ml_collections import ConfigDict

from tada_jax.data import inventory as inventories
from tada_jax.data import learnable
from tada_jax.data.cache import Cache
from tada_jax.data.examples import Example
from tada_jax.data.inventory import Inventory
from tada_jax.data.task import Task
from tada_jax.errors import Problems
from tada_jax.outputs import Outputs, as_png
from tada_jax.report.check import contact_sheet, summary
from tada_jax.training import settle, setup, stages


def check(config: ConfigDict, sheet: str | Path = "contact_sheet.png") -> None:
    """Reads every file of the task, prints what it found, and raises all its problems at once."""
    problems, sheet, cache = Problems(), Path(sheet).expanduser(), setup.open_cache(config)
    outputs = Outputs([sheet], "--sheet")
    settle.validate(config, problems)
    task, inventory = setup.survey(config, problems)
    others = _other_splits(task, inventory, cache, problems)
    print(summary(task, inventory, others, problems))
    if not problems.found:  # which these would only repeat
        learnable.check(task, inventory, cache, problems)
        with problems.caught():
            stages.plan(config, task, inventory)
        print(f"\n{settle.describe_scale(settle.settle(config, task, inventory, None), inventory)}")
    if picture := contact_sheet(task, inventory, others, problems):
        outputs.write(sheet, as_png(picture))
    problems.raise_any()
    print(f"No problems found. Look at {sheet}: the colours should lie on the right things.")


def _other_splits(
    task: Task, inventory: Inventory, cache: Cache, problems: Problems
) -> dict[str, list[Example]]:
    """Those that training does not read, by the names that `evaluate` takes."""
    splits = {
        f"source.{name}": (task.source, name) for name in task.source.splits if name != "train"
    }
    splits |= {name: (task.target, name) for name in ("val", "test") if name in task.target.splits}
    found = {}
    for title, (domain, name) in splits.items():
        if title == "val" and domain.has_labels(name):
            continue
        if title == "test" and not domain.has_labels(name):
            problems.add("target.test has no `labels` to be scored on. Add them, or remove it.")
        with problems.caught():
            found[title] = examples = domain.examples(name, domain.has_labels(name))
            contents = inventory.contents | inventories.read(examples, cache, problems)
            inventories.compare_palettes(examples, contents, problems)
            if title == "test":
                inventories.find_leaks(examples, inventory.training, contents, problems)
                inventories.find_borrowed_masks(
                    examples, inventory.shot_examples, contents, problems
                )
    return found
