"""Thresholds from histograms against exact quantiles, and the labels that reach training."""

import json

import jax.numpy as jnp
import numpy as np
import pytest

from tada_jax import Predictor
from tada_jax.data.cache import Cache
from tada_jax.inference import pseudo_labels
from tada_jax.ops import thresholds
from tada_jax.sampling.streams import Sampling, open_streams
from tada_jax.taxonomy import UNLABELLED

RNG = np.random.default_rng(0)
# Four images of three classes: unsure, sure, and very sure.
CONFIDENCES = 1 - RNG.beta([[4], [1], [0.5]], [[6], [30], [300]], (4, 3, 5000)).astype("f")


def histograms():
    for image in CONFIDENCES:
        bins = np.asarray(thresholds.to_bins(jnp.asarray(image)))
        yield np.stack([np.bincount(row, minlength=thresholds.BINS) for row in bins])


@pytest.mark.parametrize(("share", "enough"), [(0.5, 0.9), (0.34, 0.9), (0.2, 1.0), (1.0, 1.0)])
def test_class_balanced_thresholds_are_quantiles_over_the_set(share, enough):
    (found,) = thresholds.ClassBalanced(share, enough).thresholds(histograms())
    expected = np.minimum(np.quantile(CONFIDENCES, 1 - share, axis=(0, 2)), enough)
    np.testing.assert_allclose(1 - found, 1 - expected, rtol=0.02)


def test_instance_adaptive_thresholds_follow_each_image():
    theta = np.full(3, 0.9)
    for image, found in zip(CONFIDENCES, thresholds.InstanceAdaptive(0.2).thresholds(histograms())):
        psi = [np.quantile(values, 1 - 0.2 * own**8) for values, own in zip(image, theta)]
        theta = 0.9 * theta + 0.1 * np.array(psi)
        np.testing.assert_allclose(found, theta, atol=1e-3)
    absent = thresholds.InstanceAdaptive(0.2).thresholds([np.zeros((1, thresholds.BINS), int)])
    assert absent.item() == pytest.approx(0.9)


def test_a_set_keeps_the_surest_share_of_each_class_and_its_declared_labels(trained, tmp_path):
    farm, workdir = trained
    task, inventory = farm.load_task(data__labelled=2)
    predictor, images = Predictor.load(workdir), Cache(None).images(inventory.target, (48, 32))
    pseudo_labels.write(predictor, images, thresholds.ClassBalanced(0.4), tmp_path / "labels")
    loaders = pseudo_labels.loaders(tmp_path / "labels", len(images))
    stored = np.stack([load() for load in loaders])
    labels, confidence = map(np.stack, zip(*(predictor.with_confidence(e.load()) for e in images)))
    assert ((stored == labels) | (stored == UNLABELLED)).all()
    summary = json.loads((tmp_path / "labels/summary.json").read_text())
    for index, name in enumerate(predictor.classes):
        kept, dropped = stored == index, (labels == index) & (stored != index)
        assert kept.sum() / (labels == index).sum() == pytest.approx(0.4, abs=0.02)
        assert confidence[kept].min() >= confidence[dropped].max()
        assert summary[name]["pixels"] == kept.sum()

    sampling = Sampling((48, 32), (48, 32))
    stream = open_streams(["pseudo"], task, inventory, Cache(None), sampling, loaders)["pseudo"]
    given = {image().tobytes(): own() for image, own in zip(stream.images, stream.labels)}
    assert len(stream.images) == len(given) == 6
    declared = {example.name: example.labels() for example in inventory.labelled}
    for entry, own in zip(images, stored):
        expected = declared.get(entry.example.name, own)
        np.testing.assert_array_equal(given[entry.load().tobytes()], expected)
