"""Scoring a run on a split, which `train` and `evaluate` share."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from tada_jax import outputs
from tada_jax.data import inventory
from tada_jax.data.examples import Example, evenly
from tada_jax.data.task import Task
from tada_jax.errors import Problems
from tada_jax.inference import evaluate
from tada_jax.inference.predictor import Predictor
from tada_jax.inference.views import Views
from tada_jax.report import pictures, tables
from tada_jax.taxonomy import palette
from tada_jax.training import setup
from tada_jax.workdir import Workdir

Results = dict[str, Any]


class Scorer:
    """Making one decodes the `examples`, at the sizes that the `views` need."""

    def __init__(
        self, config: ConfigDict, task: Task, examples: list[Example], views: Views | None = None
    ) -> None:
        self._task, self._examples, cache = task, examples, setup.open_cache(config)
        sizes = (views or Views()).sizes(config.data.target_size)
        self._images = [cache.images(examples, size) for size in sizes]
        self._labels = cache.labels(examples, config.data.score_size or None)
        cache.build([entry for entries in (*self._images, self._labels) for entry in entries])
        contents = inventory.read(examples, cache, problems := Problems())
        inventory.compare_palettes(examples, contents, problems)
        problems.raise_any()
        files, values = inventory.summary(examples, contents), task.target.classes.encoding.values
        self._digest = inventory.digest([files, values, config.data.score_size, task.means])

    def score(self, predictor: Predictor, only: Collection[int] | None = None) -> Results:
        """`only` lists the classes that the labels can show, if that is not all."""
        classes, each = len(predictor.classes), {}
        total = np.zeros((classes, classes), np.int64)
        matrices = evaluate.confusions(predictor, self._images, self._labels)
        for example, matrix in zip(self._examples, matrices):
            total += matrix
            each[example.name] = evaluate.mean(evaluate.iou(matrix, only))
        scores = evaluate.scores(total, predictor.taxonomy, self._task.means, only)
        return {"step": predictor.step} | scores | {"images": each}

    def conclude(self, run: Workdir, others: Sequence[str]) -> Results:
        """Prints the run's results with those of `others` stages, scoring only what is missing."""
        predictor, results = Predictor.load(run.path), run.results()
        if not self._is_current(results, predictor):
            results = self.store(run, predictor, self.score(predictor))
        for name in others:
            if name not in results["stages"]:
                own = self.score(Predictor.load(run.path, stage=name))
                results["stages"][name] = {key: own[key] for key in ("miou", "miou_inconsistent")}
                run.write("results.json", results)
        print(tables.score_table(results, predictor.taxonomy))
        return results

    def _is_current(self, results: Results, predictor: Predictor) -> bool:
        return (results.get("step"), results.get("split")) == (predictor.step, self._digest)

    def store(self, run: Workdir, predictor: Predictor, results: Results) -> Results:
        taxonomy, tiles = predictor.taxonomy, []
        colours, pairs = palette(taxonomy.colours), list(zip(self._images[0], self._labels))
        for entry, truth in evenly(pairs, 4):
            image = np.array(entry.load())
            tiles.append((entry.example.name, pictures.thumbnail(image)))
            tiles.append(("truth", colours[pictures.thumbnail(truth.load())]))
            tiles.append(("prediction", colours[pictures.thumbnail(predictor(image))]))
        with outputs.atomic(run.path / "examples.png") as file:
            file.write(outputs.as_png(pictures.sheet(tiles, 3, taxonomy.target, taxonomy.colours)))
        stages = before["stages"] if self._is_current(before := run.results(), predictor) else {}
        results |= {"split": self._digest, "stages": stages}
        run.write("results.json", results)
        print(f"Wrote results.json and examples.png in {run.path}")
        return results
