"""Scoring a run on a split, which `train` and `evaluate` share."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tada_jax import outputs
from tada_jax.config import setup
from tada_jax.config.settings import Settings
from tada_jax.console import RESULT, log
from tada_jax.data.examples import Example, evenly
from tada_jax.data.sizes import resize_image, resize_labels
from tada_jax.errors import Problems
from tada_jax.inference import scores
from tada_jax.inference.predictor import Predictor
from tada_jax.inference.views import Views
from tada_jax.report import pictures, tables
from tada_jax.run.workdir import Workdir
from tada_jax.task import inventory, slips
from tada_jax.task.task_file import Task
from tada_jax.taxonomy import palette

Results = dict[str, Any]


class Scorer:
    """Making one decodes the `examples`, at the sizes that the `views` need."""

    def __init__(
        self, settings: Settings, task: Task, examples: list[Example], views: Views | None = None
    ) -> None:
        self._task, self._examples, cache = task, examples, setup.open_cache(settings)
        self._settings = settings
        sizes = (views or Views()).sizes(settings.data.target_size)
        self._images = [cache.images(examples, size) for size in sizes]
        size = settings.data.score_size
        self._labels = cache.labels(examples, (size[0], size[1]) if size else None)
        cache.build([entry for entries in (*self._images, self._labels) for entry in entries])
        contents = inventory.read_contents(examples, cache, problems := Problems())
        slips.compare_palettes(examples, contents, problems)
        problems.raise_any()
        files, values = inventory.summary(examples, contents), task.target.classes.encoding.values
        self._digest = inventory.digest([files, values, settings.data.score_size, task.means])

    def score(self, predictor: Predictor, only: Collection[int] | None = None) -> Results:
        """`only` lists the classes that the labels can show, if that is not all."""
        classes, each = len(predictor.classes), {}
        total = np.zeros((2, classes, classes), np.int64)
        matrices = scores.confusions(predictor, self._images, self._labels)
        for example, both in zip(self._examples, matrices):
            total += both
            each[example.name] = scores.mean(scores.iou(both[0], only))
        overall = scores.scores(total[0], predictor.taxonomy, self._task.means, only)
        overall["boundary_miou"] = scores.mean(scores.iou(total[1], only))
        return {"step": predictor.step} | overall | {"images": each}

    def estimate(self, predictor: Predictor, count: int) -> float:
        """The mIoU of at most `count` images, always the same ones."""
        images = [evenly(entries, count) for entries in self._images]
        matrices = scores.confusions(predictor, images, evenly(self._labels, count))
        return scores.mean(scores.iou(np.sum(list(matrices), 0)[0])) or 0.0

    def score_and_save(self, run: Workdir, others: Sequence[str]) -> Results:
        """Prints the run's results with those of `others` stages, scoring only what is missing."""
        predictor = Predictor.load(run.path).keeping_features(self._settings)
        results = run.results()
        if not self._is_current(results, predictor):
            results = self.store(run, predictor, self.score(predictor))
        for name in others:
            if name not in results["stages"]:
                own = self.score(Predictor.load(run.path, stage=name))
                results["stages"][name] = {key: own[key] for key in ("miou", "miou_inconsistent")}
                run.write("results.json", results)
        log.log(RESULT, tables.score_table(results, predictor.taxonomy))
        return results

    def _is_current(self, results: Results, predictor: Predictor) -> bool:
        return (results.get("step"), results.get("split")) == (predictor.step, self._digest)

    def store(self, run: Workdir, predictor: Predictor, results: Results) -> Results:
        taxonomy, tiles = predictor.taxonomy, []
        colours, pairs = palette(taxonomy.colours), list(zip(self._images[0], self._labels))
        for entry, truth in evenly(pairs, 4):
            image, labels = np.array(entry.load()), pictures.thumbnail(truth.load())
            size = labels.shape[1], labels.shape[0]  # the working size may be of another shape
            tiles.append((entry.example.name, resize_image(image, size)))
            tiles.append(("truth", colours[labels]))
            tiles.append(("prediction", colours[resize_labels(predictor(image), size)]))
        with outputs.atomic(run.path / "examples.png") as file:
            file.write(outputs.as_png(pictures.sheet(tiles, 3, taxonomy.target, taxonomy.colours)))
        stages = before["stages"] if self._is_current(before := run.results(), predictor) else {}
        results |= {"split": self._digest, "stages": stages}
        run.write("results.json", results)
        log.info(f"Wrote results.json and examples.png in {run.path}")
        return results
