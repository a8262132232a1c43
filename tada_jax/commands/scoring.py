"""Scoring a run on a split, which `train` and `evaluate` share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from tada_jax.data import inventory
from tada_jax.data.labels import Example
from tada_jax.data.task import Task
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
        self._digest = inventory.digest(
            [inventory.files(examples), config.data.score_size, task.means]
        )

    def score(self, predictor: Predictor) -> Results:
        classes, each = len(predictor.classes), {}
        total = np.zeros((classes, classes), np.int64)
        for example, matrix in zip(
            self._examples, evaluate.confusions(predictor, self._images, self._labels)
        ):
            total += matrix
            each[example.name] = evaluate.mean(evaluate.iou(matrix))
        scores = evaluate.scores(total, predictor.taxonomy, self._task.means)
        return {"step": predictor.step} | scores | {"images": each}

    def conclude(self, run: Workdir, others: Sequence[str]) -> Results:
        """Prints the run's results. It scores and stores them, unless that is done already."""
        predictor = Predictor.load(run.path)
        results = run.read("results.json") if run.has("results.json") else {}
        if (results.get("step"), results.get("split")) != (predictor.step, self._digest):
            stages = {name: self.score(Predictor.load(run.path, stage=name)) for name in others}
            means = ("miou", "miou_inconsistent")
            brief = {name: {key: own[key] for key in means} for name, own in stages.items()}
            results = self.store(run, predictor, self.score(predictor) | {"stages": brief})
        print(tables.score_table(results, predictor.taxonomy))
        return results

    def store(self, run: Workdir, predictor: Predictor, results: Results) -> Results:
        taxonomy, tiles = predictor.taxonomy, []
        colours, pairs = palette(taxonomy.colours), list(zip(self._images[0], self._labels))
        for entry, truth in pairs[:: max(1, len(pairs) // 4)][:4]:
            image = np.array(entry.load())
            tiles.append((entry.example.name, pictures.thumbnail(image)))
            tiles.append(("truth", colours[pictures.thumbnail(truth.load())]))
            tiles.append(("prediction", colours[pictures.thumbnail(predictor(image))]))
        pictures.sheet(tiles, 3, taxonomy.target, taxonomy.colours).save(run.path / "examples.png")
        results |= {"split": self._digest}
        run.write("results.json", results)
        print(f"Wrote results.json and examples.png in {run.path}")
        return results
