"""`tada check`."""

from pathlib import Path

from ml_collections import ConfigDict

from tada_jax.config import resolve, setup
from tada_jax.config.settings import read
from tada_jax.console import RESULT, log
from tada_jax.data.cache import Cache
from tada_jax.data.examples import Example
from tada_jax.errors import Problems
from tada_jax.outputs import Outputs, as_png
from tada_jax.report.check import contact_sheet, summary
from tada_jax.task import learnable, slips
from tada_jax.task.inventory import Inventory, read_contents
from tada_jax.task.task_file import Task
from tada_jax.training import stages


def check(config: ConfigDict, sheet: str | Path = "contact_sheet.png") -> None:
    """Reads every file of the task, prints what it found, and raises all its problems at once."""
    problems, sheet = Problems(), Path(sheet).expanduser()
    outputs, settings = Outputs([sheet], "--sheet"), read(config, problems)
    cache = setup.open_cache(settings)
    task, inventory = setup.load_task(settings, problems)
    others = _other_splits(task, inventory, cache, problems)
    log.log(RESULT, summary(task, inventory, others, problems))
    if not problems.found:  # which these would only repeat
        learnable.check(task, inventory, cache, problems)
        with problems.caught():
            stages.list_stages(settings, task, inventory)
        resolved = resolve.resolve(settings, task, inventory, None)
        log.log(RESULT, f"\n{resolve.describe_scale(resolved, inventory)}")
    if picture := contact_sheet(task, inventory, others, problems):
        outputs.write(sheet, as_png(picture))
    problems.raise_any()
    log.log(
        RESULT, f"No problems found. Look at {sheet}: the colours should lie on the right things."
    )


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
            contents = inventory.contents | read_contents(examples, cache, problems)
            slips.compare_palettes(examples, contents, problems)
            if title == "test":
                slips.find_leaks(examples, inventory.training, contents, problems)
                slips.find_borrowed_masks(examples, inventory.shot_examples, contents, problems)
    return found
