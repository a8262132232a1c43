"""`tada check`."""

from pathlib import Path

from ml_collections import ConfigDict

from tada_jax.errors import Problems
from tada_jax.report.check import contact_sheet, summary
from tada_jax.training import settle, setup


def check(config: ConfigDict, sheet: str | Path = "contact_sheet.png") -> None:
    """Reads every file of the task, prints what it found, and raises all its problems at once."""
    problems = Problems()
    settle.validate(config, problems)
    task, inventory = setup.survey(config, problems)
    print(summary(task, inventory, problems))
    if not problems.found:
        print(f"\n{settle.describe_scale(settle.settle(config, task, inventory, None), inventory)}")
    if picture := contact_sheet(task, inventory, problems):
        picture.save(Path(sheet).expanduser(), "PNG")
        print(f"\nLook at {sheet}: the colours should lie on the right things.")
    problems.raise_any()
    print("No problems found.")
