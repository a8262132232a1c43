"""What a report shows of the data itself: a few images, and a t-SNE of pixel features."""

from typing import NamedTuple

import jax
import numpy as np
from sklearn.manifold import TSNE

from tada_jax.config.settings import Settings
from tada_jax.data import sizes
from tada_jax.data.examples import Example, evenly
from tada_jax.inference.predictor import Predictor
from tada_jax.report import pictures
from tada_jax.run.workdir import Workdir

SHOWN = 3  # images at each end of the ranking
SIDE = 720  # their longer one
FEATURE_IMAGES = 16
POINTS = 1200


class Shown(NamedTuple):
    name: str
    score: float | None
    pictures: dict[str, np.ndarray]  # by caption


class Samples(NamedTuple):
    galleries: dict[str, list[Shown]]  # by title
    points: np.ndarray  # [points, 2]
    classes: np.ndarray  # [points]: true ones if `labelled`, and else predicted ones
    labelled: bool


def gather(workdir: Workdir, settings: Settings, scores: dict[str, float | None]) -> Samples:
    """From the `val` split, ranked by `scores`, or else from the unlabelled images."""
    task, predictor = workdir.task(settings), Predictor.load(workdir.path)
    labelled = task.target.has_labels("val")
    examples = task.target.examples("val" if labelled else "train", labelled)
    ranked = sorted(
        (example for example in examples if scores.get(example.name) is not None),
        key=lambda example: scores[example.name] or 0,
    )
    galleries = {"Predictions": evenly(examples, 2 * SHOWN)}
    if count := min(SHOWN, len(ranked) // 2):
        galleries = {"Best images": ranked[::-1][:count], "Worst images": ranked[:count]}

    def show(example: Example) -> Shown:
        pixels, colours = example.pixels(), predictor.taxonomy.colours
        image = pictures.thumbnail(pixels, SIDE)
        size = image.shape[1], image.shape[0]
        predicted = sizes.resize_labels(predictor(pixels), size)
        drawn = {"image": image, "prediction": pictures.tint(image, predicted, colours)}
        if labelled:
            truth = example.labels(size)
            drawn["errors"] = pictures.errors(image, truth, predicted, len(colours))
            drawn["truth"] = pictures.tint(image, truth, colours)
        return Shown(example.name, scores.get(example.name), drawn)

    shown = {title: list(map(show, chosen)) for title, chosen in galleries.items()}
    features, classes = _cells(predictor, evenly(examples, FEATURE_IMAGES))
    return Samples(shown, _embed(features), classes, labelled)


def _cells(predictor: Predictor, examples: list[Example]) -> tuple[np.ndarray, np.ndarray]:
    """Backbone features and their classes, with at most an even share of POINTS from any class."""
    network = jax.jit(lambda variables, x: predictor.model.bind(variables)(x[None] / 255.0))
    rng, quota = np.random.default_rng(0), POINTS // len(predictor.classes)

    def thin(features: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        members = (np.flatnonzero(classes == c) for c in range(len(predictor.classes)))
        kept = np.concatenate([rng.permutation(indices)[:quota] for indices in members])
        return features[kept], classes[kept]

    def of(example: Example) -> tuple[np.ndarray, np.ndarray]:
        cells = network(predictor.variables, *predictor.inputs(example.pixels()))
        _, rows, columns, depth = cells.features.shape
        labels = example.labels() if example.annotation else np.asarray(cells.logits[0]).argmax(0)
        classes = sizes.resize_labels(labels.astype(np.uint8), (columns, rows))
        return thin(np.asarray(cells.features, np.float32).reshape(-1, depth), classes.ravel())

    features, classes = map(np.concatenate, zip(*map(of, examples)))
    return thin(features, classes)


def _embed(features: np.ndarray) -> np.ndarray:
    if len(features) < 4 or not np.ptp(features, axis=0).any():
        return np.zeros((len(features), 2))
    perplexity = min(30, len(features) // 3)
    return TSNE(perplexity=perplexity, metric="cosine", max_iter=500, random_state=0).fit_transform(
        features
    )
