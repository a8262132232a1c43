"""Refuses a task whose labels teach a class nothing, or contradict each other."""

import collections
import itertools

import numpy as np

from tada_jax.data.annotations.drawings import Drawing
from tada_jax.data.cache import Cache
from tada_jax.errors import Problems, some
from tada_jax.task.inventory import Inventory
from tada_jax.task.shots import Shot
from tada_jax.task.task_file import Task
from tada_jax.taxonomy import UNLABELLED


def check(task: Task, inventory: Inventory, cache: Cache, problems: Problems) -> None:
    """It reads masks, so it is for `check` and for a run's first start."""
    with problems.caught():
        if not task.shots.whole:  # or else a class may be missing by the luck of the draw
            _find_untaught(task, inventory, cache, problems)
        _find_overlaps(task, inventory.shots, problems)
        _find_missing_background(task, inventory.shots, problems)


def _find_untaught(task: Task, inventory: Inventory, cache: Cache, problems: Problems) -> None:
    taxonomy, shots = task.taxonomy, inventory.shots
    counts = cache.counts([shot.example for shot in shots], len(taxonomy.target))
    taught = np.zeros(len(taxonomy.target), bool)
    taught[[shot.focus for shot, own in zip(shots, counts) if own[shot.focus]]] = True
    taught[[] if taxonomy.background is None else taxonomy.background] = True
    if blank := [f"'{taxonomy.target[c]}'" for c in taxonomy.inconsistent if not taught[c]]:
        problems.add(f"the shots of {some(blank, 10)} mark no pixel. One must show its class.")
    taught[taxonomy.inconsistent] = True

    # In ever larger parts, since the first few masks usually show every class.
    start = 0
    while not taught.all() and (part := inventory.source[start : 4 * start + 32]):
        taught |= cache.counts(part, len(taxonomy.source)).any(0) @ taxonomy.matrix
        start += len(part)
    if unseen := [f"'{taxonomy.target[c]}'" for c in np.flatnonzero(~taught)]:
        problems.add(
            f"nothing can teach {some(unseen, 10)}: no source pixel and no shot shows it. Check "
            "the values in `classes` and `ignore`, give it shots, or `drop` it."
        )


def _find_overlaps(task: Task, shots: list[Shot], problems: Problems) -> None:
    of_image: dict[str, list[Shot]] = {}
    for shot in shots:
        of_image.setdefault(shot.example.image.place, []).append(shot)
    for place, own in of_image.items():
        if len({shot.annotation.place for shot in own}) == 1:
            continue
        size = own[0].example.image.size()
        marks = [(shot.focus, shot.declared.labels(size) == shot.focus) for shot in own]
        for (first, here), (second, there) in itertools.combinations(marks, 2):
            if first != second and (shared := np.count_nonzero(here & there)):
                names = [task.taxonomy.target[index] for index in (first, second)]
                problems.add(
                    f"the shots of {place} mark {shared} pixel(s) as both '{names[0]}' and "
                    f"'{names[1]}'. A pixel has one class: erase them from one mask."
                )


def _find_missing_background(task: Task, shots: list[Shot], problems: Problems) -> None:
    """Where every class is drawn in full and most pixels are left over, a class is missing."""
    if task.taxonomy.background is not None:
        return
    drawn = (s for s in shots if isinstance(s.annotation, Drawing) and s.is_complete)
    for example, classes in collections.Counter(shot.example for shot in drawn).items():
        if classes == len(task.taxonomy.target) and (example.labels() == UNLABELLED).mean() > 0.5:
            return problems.add(
                f"most of {example.image.place} is undrawn, and would be given one of the drawn "
                "classes. Name its class under `target`, as in `background: soil`."
            )
