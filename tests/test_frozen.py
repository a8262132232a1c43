"""`tada_frozen`: its views, its terms against NumPy, and learning without a source."""

import json
import types

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage, special
from trees import TASK, photo, save

import tada_jax
from tada_jax import methods
from tada_jax.data.cache import Cache
from tada_jax.models.base import Logits
from tada_jax.ops.guided import EPSILON, guided_upsample
from tada_jax.sampling.feature_crops import FeatureCrops, FeatureStream
from tada_jax.sampling.streams import Sampling
from tada_jax.sampling.views import View, Viewer
from tada_jax.taxonomy import PADDING, UNLABELLED, Taxonomy

NO_SOURCE = TASK[TASK.index("target:") :].replace("map:\n  plant: [crop, weed]\n", "")


def views(farm, stream, size=(84, 56), tile=560, **settings):
    sampling = Sampling(size, size, flip=True, zoom=1.4)
    viewer = Viewer(*farm.load_task(**settings), Cache(None), sampling, 16000, 14, tile, 28, 0)
    return list(viewer.views(stream)[1])


def test_views_show_only_the_declared_shots(farm):
    before, used = views(farm, "shots"), farm.load_task()[1].shots
    for view in before:
        assert set(np.unique(view.labels)) <= {*np.flatnonzero(view.complete), UNLABELLED}
    assert all((view.labels == UNLABELLED).all() for view in views(farm, "target"))
    for index in range(6):  # what is not a shot turns into soil, but for a pixel of each class
        labels = farm.read(f"new/labels/{index}.png")
        own = [shot.focus for shot in used if shot.example.name == str(index)]
        kept = np.isin(labels, own)
        kept.flat[np.unique(labels, return_index=True)[1]] = True
        save(farm.root / f"new/labels/{index}.png", labels * kept)
    jax.tree.map(np.testing.assert_array_equal, views(farm, "shots"), before)


def test_what_a_view_says_of_its_unmarked_pixels(farm):
    farm.edit("per_class: 2", "per_class: 2, incomplete: weed")
    assert np.any([view.complete for view in views(farm, "shots")], 0).tolist() == [0, 1, 0, 1]
    for view in views(farm, "shots", data__shots=0, data__labelled=2):
        assert view.complete.all()
        assert UNLABELLED not in view.labels


@pytest.mark.parametrize("stream", ["source", "shots"])
def test_pixels_labels_and_features_stay_together_in_tiled_views(farm, stream):
    for file in farm.root.glob("*/labels/*"):
        save(file.parent.with_name("images") / file.name, np.uint8(farm.read(file) == 1) * 255)
    seen = [(view, view.image[7::14, 7::14]) for view in views(farm, stream, (280, 196), 140)]
    crops = FeatureStream(seen, by_class=True)
    agree = []
    for turn in range(60):
        crop = crops.draw(np.random.default_rng(turn), turn, 56)
        np.testing.assert_array_equal(crop.features, crop.images[7::14, 7::14])
        agree.extend(((crop.images[..., 0] > 127) == (crop.labels == 1))[crop.labels < UNLABELLED])
    assert np.mean(agree) > 0.97


def test_half_of_the_crops_are_placed_on_their_class():
    labels = np.full((560, 560), UNLABELLED, np.uint8)
    labels[300, 200] = 1
    view = View(np.zeros((560, 560, 3), np.uint8), labels, np.array([False, True]))
    stream = FeatureStream([(view, np.zeros((40, 40, 1)))], by_class=True)
    crops = (stream.draw(np.random.default_rng(turn), turn, 28) for turn in range(200))
    assert np.mean([(crop.labels == 1).any() for crop in crops]) == pytest.approx(0.5, abs=0.1)


def test_the_terms_follow_their_formulas():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (2, 3, 4, 4)).astype("f")
    taught, p = logits[::-1] * 2, special.softmax(logits, 1)
    shots = rng.choice(np.uint8([1, UNLABELLED, UNLABELLED, PADDING]), (2, 4, 4))
    source = rng.choice(np.uint8([0, 1, UNLABELLED]), (2, 4, 4))
    complete = np.array([[False, True, False], [False] * 3])

    def crops(labels):
        return FeatureCrops(
            np.zeros((2, 8, 8, 3), "f"), labels.repeat(2, 1).repeat(2, 2), complete, 0
        )

    def decode(crops, noise=None, teacher=False):
        return Logits(*[jnp.asarray(taught if teacher else logits)] * 2)

    taxonomy = Taxonomy(("a", "b"), ("x", "y", "z"), ((0,), (1, 2)))
    batch = jax.tree.map(
        jnp.asarray, {"shots": crops(shots), "source": crops(source), "target": crops(source)}
    )
    method, networks = (
        methods.build_method(taxonomy, True, "tada_frozen"),
        types.SimpleNamespace(decode=decode),
    )
    terms = method.at(0.5).loss(networks, batch, jax.random.key(0)).terms

    def dice(p, truth):
        return 1 - (2 * p[truth].sum() + 1) / (p.sum() + truth.sum() + 1)

    errors, inside, known = -np.log(p[:, 1]) * (shots == 1), shots[0] != PADDING, source < 2
    teacher = special.softmax(taught, 1)
    teacher /= (teacher.mean((0, 2, 3), keepdims=True) + 0.02 / 3) ** 0.5
    chosen = np.take_along_axis(p, teacher.argmax(1, keepdims=True), 1)[:, 0]
    expected = {
        "marked": errors.mean() + 0.05 * (errors.sum((1, 2)) / (shots == 1).sum((1, 2))).mean(),
        "unmarked": -np.log(1 - p[0, 1])[shots[0] == UNLABELLED].sum() / shots.size,
        "dice": 0.5 * dice(p[0, 1][inside], shots[0][inside] == 1),
        "source": 0.5 * -np.log(np.where(source == 0, p[:, 0], 1 - p[:, 0]))[known].mean()
        + 0.25 * dice(p[:, 0][known], source[known] == 0),
        "self_training": (-np.log(chosen) * (teacher.max(1) >= 0.5 * teacher.sum(1))).mean(),
    }
    # Once on the fine logits and once on the coarse ones.
    expected = {name: term * (1 + (name != "self_training")) for name, term in expected.items()}
    assert {name: float(term) for name, term in terms.items()} == pytest.approx(expected, rel=1e-4)
    assert method.at(0.2).loss(networks, batch, jax.random.key(0)).terms["self_training"] == 0


def test_the_guided_filter_is_a_local_regression_on_colour():
    rng = np.random.default_rng(0)
    logits, guide = rng.normal(size=(4, 5, 2)).astype("f"), rng.random((12, 15, 3), "f")
    guide = ndimage.uniform_filter(guide, (3, 3, 1))
    slopes, per_pixel = np.zeros((4, 5, 3, 2), "f"), logits.repeat(3, 0).repeat(3, 1)
    for row, column in np.ndindex(4, 5):
        near = np.s_[max(0, 3 * row - 3) : 3 * row + 6, max(0, 3 * column - 3) : 3 * column + 6]
        covariance = np.cov(np.dstack([guide, per_pixel])[near].reshape(-1, 5).T, bias=True)
        slopes[row, column] = np.linalg.solve(
            covariance[:3, :3] + EPSILON * np.eye(3), covariance[:3, 3:]
        )
    departure = guide - cv2.resize(
        cv2.resize(guide, (5, 4), interpolation=cv2.INTER_AREA), (15, 12)
    )
    moves = sum(cv2.resize(slopes[:, :, i], (15, 12)) * departure[..., i, None] for i in range(3))
    found = guided_upsample(jnp.asarray(logits[None]), jnp.asarray(guide[None]))[0]
    np.testing.assert_allclose(found, cv2.resize(logits, (15, 12)) + moves, atol=2e-3)


def test_the_guided_filter_bears_products_that_are_rounded_as_on_an_accelerator(monkeypatch):
    rng = np.random.default_rng(0)
    logits = jnp.asarray(rng.normal(0, 3, (1, 8, 8, 2)))
    guide = jnp.asarray(rng.normal(0.85, 0.02, (1, 56, 56, 3)))  # bright and flat, as a slide is
    exact, dot = guided_upsample(logits, guide), jax.lax.dot_general_p.bind

    def rounded(*operands, precision, **others):
        if precision is None:
            operands = [jax.lax.reduce_precision(x, 8, 7) for x in operands]
        return dot(*operands, precision=precision, **others)

    monkeypatch.setattr(jax.lax.dot_general_p, "bind", rounded)
    with jax.disable_jit():  # or earlier traces would be used
        error = np.abs(guided_upsample(logits, guide) - exact).max()
    assert 0 < error < 0.1


def test_with_no_source_it_finds_lines_far_thinner_than_a_patch(tmp_path):
    """The backbone is random, so this is the pixel branch's doing."""
    rng = np.random.default_rng(0)
    for name in ("images/0", "images/1", "images/2", "val/3"):
        labels = np.zeros((84, 112), np.uint8)
        for ends in rng.integers(112, size=(4, 2, 2)).tolist():
            cv2.line(labels, *ends, 1, 2)
        save(tmp_path / f"{name}.png", photo(rng, labels))
        save(tmp_path / f"{name}_mask.png", labels)
    splits = {
        k: {"images": v, "labels": f"{v}/*_mask"} for k, v in (("train", "images"), ("val", "val"))
    }
    task = {"target": splits | {"classes": ["wall", "crack"]}, "shots": {"per_class": 2}}
    (tmp_path / "task.yaml").write_text(json.dumps(task))
    settings = {"task": tmp_path / "task.yaml", "steps": 120, "data.cells": 3200, "batch": 4}
    settings |= {"data.target_size": "168,126", "data.crop": 42, "model.tile": 112}
    config = tada_jax.load_config("custom:tada_frozen,dinov2_tiny", settings)
    assert tada_jax.train(config, tmp_path / "run")["iou"]["crack"] > 75

    # The head has measured the features, and so reads them with a mean near 0.
    predictor = tada_jax.Predictor.load(tmp_path / "run")
    tile = cv2.resize(cv2.imread(tmp_path / "val/3.png")[..., ::-1], (168, 126))[None, :, :98]
    levels = jax.jit(lambda v: predictor.model.bind(v).levels(tile / 255))(predictor.variables)
    head = predictor.variables["statistics"]["head"]
    assert abs((levels - head["mean"]).mean((0, 1, 2))).mean() < 0.25 * abs(levels).mean()
    assert "Source classes" not in tada_jax.write_report(tmp_path / "run").read_text()


def test_a_task_without_a_source_says_what_it_lacks(farm, tmp_path):
    farm.file.write_text(NO_SOURCE)
    farm.check(variant="tada_frozen")
    assert {shot.focus for shot in farm.load_task()[1].shots} == {0, 1, 2, 3}
    with pytest.raises(SystemExit, match="tada_plus needs a source"):
        farm.train(tmp_path / "run")
    with pytest.raises(
        tada_jax.UserError, match=r"no shots for 'soil', .* which no source teaches"
    ):
        farm.load_task(data__shots=0)
