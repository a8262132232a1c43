"""A task file: two descriptions, the map between their classes, and where the shots are."""

import dataclasses
from pathlib import Path
from typing import Any

from tada_jax import builtin
from tada_jax.data.colours import Range
from tada_jax.errors import Problems, UserError, suggest
from tada_jax.names import fold, index_of
from tada_jax.task import description, yaml_file
from tada_jax.task.description import Domain
from tada_jax.task.shots import ShotSection
from tada_jax.taxonomy import Taxonomy


@dataclasses.dataclass(frozen=True)
class Task:
    source: Domain  # without splits or classes, if the task has none
    target: Domain
    taxonomy: Taxonomy
    shots: ShotSection
    means: dict[str, list[int]]  # further sets of classes to report a mean over

    def with_ranges(self, source: Range, target: Range) -> "Task":
        """With the values that are black and white in each side's images of more than 8 bits."""
        domains = [
            dataclasses.replace(domain, reading=domain.reading._replace(range=own))
            for domain, own in ((self.source, source), (self.target, target))
        ]
        return dataclasses.replace(self, source=domains[0], target=domains[1])


def load(name: str, data_root: str = "") -> Task:
    problems = Problems()
    task = parse(name, data_root, problems)
    problems.raise_any()
    return task


def parse(name: str, data_root: str, problems: Problems) -> Task:
    """As much of the task as makes sense. The mistakes in the rest go to `problems`."""
    if not name:
        raise UserError("name a task file with --config.task=FILE.")
    file = builtin.locate(name, "data")
    keys = ("source", "target", "map", "shots", "means")
    fields = yaml_file.section(yaml_file.read(file), keys, str(file), problems)
    root = Path(data_root).expanduser().absolute() if data_root else None
    domains, given = [], fields.get("shots")
    labels = (
        {fold(k): v for k, v in given.items()}.get("labels") if isinstance(given, dict) else None
    )
    for role in ("source", "target"):
        with problems.caught(f"{file}: {role}"):
            if role == "source" and role not in fields:
                domains.append(description.NO_SOURCE)
            elif role not in fields:
                raise UserError("is missing.")
            else:
                own = labels if role == "target" else None
                domains.append(description.parse(fields[role], role, file, root, problems, own))
    if len(domains) < 2 or not all(d.classes.names or d is description.NO_SOURCE for d in domains):
        if len(domains) == 2 or not problems.found:
            problems.add(f"{file}: a task needs a target, and the classes of each data set.")
        problems.raise_any()
    source, target = domains
    if len(target.classes.names) == 1:
        problems.add(f"{file}: the target needs two classes or more. Is its `background` missing?")

    taxonomy = _taxonomy(fields.get("map") or {}, source, target, f"{file}: map", problems)
    shots = ShotSection.parse(fields.get("shots") or {}, target, f"{file}: shots", problems)
    means = {}
    with problems.caught(f"{file}: means"):
        for title, names in yaml_file.mapping(fields.get("means") or {}).items():
            means[title] = target.indices(names)
    if not (source.classes.sound and target.classes.sound):
        problems.raise_any()  # every mask would only repeat the mistake
    return Task(source, target, taxonomy, shots, means)


def _taxonomy(
    given: Any, source: Domain, target: Domain, place: str, problems: Problems
) -> Taxonomy:
    sources, targets = source.classes.names, target.classes.names
    namesakes = {fold(name): index for index, name in enumerate(targets)}
    candidates = {
        index: [namesakes[folded]]
        for index, folded in enumerate(map(fold, sources))
        if folded in namesakes
    }
    with problems.caught(place):
        if given and not sources:
            raise UserError("says what the classes of a `source` become, and the task has none.")
        for name, names in yaml_file.mapping(given).items():
            with problems.caught(f"{place}.{name}"):
                index = index_of(name, sources, "source class")
                candidates[index] = []  # so that a mistake below is reported once
                candidates[index] = target.indices(names)
    for index, name in enumerate(sources):
        if index not in candidates:
            problems.add(
                f"{place}: source class '{name}' has no target class. {suggest(name, targets)} "
                f"Add `{name}: [its target classes]`, or `{name}: []` to leave its pixels out."
            )
    rows = tuple(tuple(candidates.get(index, ())) for index in range(len(sources)))
    return Taxonomy(
        sources, targets, rows, target.classes.colours, target.classes.encoding.background
    )
