"""Eq. 1 to 8 and the other array operations, against plain loops and worked cases."""

import collections
import math

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage, special

from tada_jax.ops import augment, confusion, contrast, losses, mixing, relabel, resize, shots
from tada_jax.ops.label_map import label_map
from tada_jax.taxonomy import PADDING, UNLABELLED, Taxonomy

SEEDS = range(4)


def random_taxonomy(rng):
    """Source classes with 1, 3, 2 and no candidates, out of the first five of seven classes."""
    candidates = tuple(tuple(rng.choice(5, n, replace=False).tolist()) for n in (1, 3, 2, 0))
    return Taxonomy(tuple("abcd"), tuple("tuvwxyz"), candidates, ((0, 0, 0),) * 7)


def labels_of(rng, values, shape=(2, 6, 5)):
    return jnp.asarray(rng.choice(np.array(values, np.uint8), shape))


def test_kinds_of_mismatch():
    candidates = ((0,), (1, 2), (3,), (3, 4), (6,), (6,))
    taxonomy = Taxonomy(tuple("abcdef"), tuple("tuvwxyz"), candidates, ())
    split, overlapping = ("coarse-to-fine",) * 2, ("overlapping",) * 2
    assert taxonomy.kinds == ("consistent", *split, *overlapping, "open", "consistent")
    assert taxonomy.inconsistent == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("seed", SEEDS)
def test_eq1_draws_uniformly_among_the_candidates(seed):
    rng = np.random.default_rng(seed)
    taxonomy, source = random_taxonomy(rng), labels_of(rng, [0, 1, 2, 3, 254, 255], (2, 99, 99))
    drawn = np.asarray(relabel.randomise(jax.random.key(seed), source, taxonomy.choices))
    first = np.asarray(relabel.first_candidate(source, taxonomy.choices))
    expected = dict(enumerate(taxonomy.candidates)) | {3: (254,), 254: (254,), 255: (255,)}
    for value, candidates in expected.items():
        found, counts = np.unique(drawn[source == value], return_counts=True)
        assert set(found) == set(candidates)
        np.testing.assert_allclose(counts / counts.sum(), 1 / len(candidates), atol=0.04)
        assert (first[source == value] == candidates[0]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_eq2_takes_a_confident_candidate(seed):
    rng = np.random.default_rng(seed)
    taxonomy, shape = random_taxonomy(rng), (2, 15, 15)
    source = labels_of(rng, [0, 1, 2, 3, UNLABELLED, PADDING], shape)
    otherwise, predicted = labels_of(rng, range(7), shape), labels_of(rng, range(7), shape)
    confidence = jnp.asarray(rng.random(shape))
    result = relabel.relabel(source, otherwise, predicted, confidence, taxonomy.allowed, 0.3)

    new = set(range(7)).difference(*taxonomy.candidates)
    candidates = dict(enumerate(taxonomy.candidates)) | {UNLABELLED: new, PADDING: ()}
    pixels = (x.ravel().tolist() for x in (source, otherwise, predicted, confidence, result))
    for value, kept, guess, sure, got in zip(*pixels):
        assert got == (guess if guess in candidates[value] and sure > 0.3 else kept)


@pytest.mark.parametrize("present", range(6))
def test_eq3_takes_half_of_each_images_classes(present):
    rng = np.random.default_rng(present)
    classes = rng.choice(7, present, replace=False).tolist()
    labels = np.asarray(labels_of(rng, [*classes, UNLABELLED, PADDING], (200, 9, 9)))
    masks = np.asarray(mixing.class_mask(jax.random.key(present), jnp.asarray(labels), 7))
    taken = collections.Counter()
    for image, mask in zip(labels, masks):
        chosen = set(image[mask].tolist())
        assert len(chosen) == math.ceil(present / 2)
        np.testing.assert_array_equal(mask, np.isin(image, list(chosen)))
        taken.update(chosen)
    assert set(taken) == set(classes)
    assert all(abs(n / 200 - math.ceil(present / 2) / present) < 0.12 for n in taken.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_eq4_and_eq5_put_the_source_over_the_shot_over_the_target(seed):
    rng = np.random.default_rng(seed)
    xs, xt, xu = jnp.asarray(rng.random((3, 2, 6, 5, 3)))
    ys, yt, yu = (labels_of(rng, range(7)) for _ in range(3))
    ms, mt = rng.integers(2, size=(2, 2, 6, 5))
    layers = [mixing.Layer(jnp.bool(mt), xt, yt), mixing.Layer(jnp.bool(ms), xs, ys)]
    labels, trust = mixing.mix_labels(yu, jnp.float32(0.3), layers)
    np.testing.assert_array_equal(labels, ms * ys + (1 - ms) * (mt * yt + (1 - mt) * yu))
    np.testing.assert_allclose(trust, ms + (1 - ms) * (mt + (1 - mt) * 0.3), rtol=1e-6)
    ms, mt = ms[..., None], mt[..., None]
    expected = ms * xs + (1 - ms) * (mt * xt + (1 - mt) * xu)
    np.testing.assert_allclose(mixing.mix_images(xu, layers), expected, rtol=1e-6)


@pytest.mark.parametrize("rectified", [False, True], ids=["eq6", "eq8"])
def test_contrastive_loss_matches_a_loop(rectified):
    rng = np.random.default_rng(0)
    z, valid = rng.normal(size=(12, 5)), np.arange(12) < 10
    labels = np.array([0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 3, 0], np.uint8)
    u = rng.random(12) if rectified else np.ones(12)
    unit = z / np.linalg.norm(z, axis=1, keepdims=True)
    e, anchors = np.exp(unit @ unit.T / 0.07), []
    for i in range(10):
        negatives = sum(e[i, k] for k in range(10) if labels[k] != labels[i])
        positives = [j for j in range(10) if j != i and labels[j] == labels[i]]
        if positives:
            terms = [-u[i] * u[j] * np.log(e[i, j] / (e[i, j] + negatives)) for j in positives]
            anchors.append(np.mean(terms))
    loss = contrast.contrastive_loss(*map(jnp.asarray, (z, labels, valid, u)))
    assert loss == pytest.approx(np.mean(anchors), rel=1e-4)


@pytest.mark.parametrize(
    ("labels", "valid"), [([0, 1, 1], [0, 0, 0]), ([1, 1, 1], [1, 1, 1]), ([0, 1, 2], [1, 1, 1])]
)
@pytest.mark.parametrize("scale", [0.0, 1.0])
def test_contrastive_loss_with_nothing_to_contrast_is_zero(labels, valid, scale):
    z = scale * jax.random.normal(jax.random.key(0), (3, 4))
    loss, gradient = jax.value_and_grad(contrast.contrastive_loss)(
        z, jnp.uint8(labels), jnp.bool(valid), jnp.ones(3)
    )
    assert loss == pytest.approx(0, abs=1e-5)
    assert np.isfinite(gradient).all()


def test_eq7_is_the_top_probability():
    logits = np.random.default_rng(0).normal(size=(2, 5, 3, 4)) * 3
    labels, confidence = losses.top_class(jnp.asarray(logits))
    np.testing.assert_array_equal(labels, logits.argmax(1))
    np.testing.assert_allclose(confidence, special.softmax(logits, 1).max(1), rtol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_cells_are_sampled_evenly_and_half_hard(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(np.uint8([0, 1, 2, 254]), (2, 300), p=[0.6, 0.3, 0.02, 0.08])
    wrong = rng.random((2, 300)) < np.array([[0.05], [0.9]])
    index, valid = contrast.sample_cells(
        jax.random.key(seed), jnp.asarray(labels), jnp.asarray(wrong), 3, 128, 30
    )
    picked = np.isin(np.arange(600), index[valid]).reshape(2, 300)
    assert picked.sum() == valid.sum()
    assert not picked[labels == 254].any()
    groups = [(np.arange(2)[:, None] == i) & (labels == c) for i in range(2) for c in range(3)]
    quota = min(30, 128 // sum(group.any() for group in groups))
    for group in groups:
        assert picked[group].sum() == min(quota, group.sum())
        assert picked[group & wrong].sum() >= min(quota // 2, wrong[group].sum())
        assert picked[group & ~wrong].sum() >= min(quota // 2, (~wrong)[group].sum())


def test_pixel_losses_match_loops():
    rng = np.random.default_rng(0)
    taxonomy, source = random_taxonomy(rng), labels_of(rng, [0, 1, 2, 3, UNLABELLED, PADDING])
    logits = jnp.asarray(rng.normal(size=(2, 7, 6, 5)))
    p, y = special.softmax(np.asarray(logits), 1).transpose(0, 2, 3, 1), np.asarray(source)
    plain, sets = np.zeros((2, *y.shape))
    for at in np.ndindex(y.shape):
        if y[at] < 4:
            plain[at] = -np.log(p[at][y[at]])
        if y[at] < 3:
            sets[at] = -np.log(p[at][list(taxonomy.candidates[y[at]])].sum())
    allowed = relabel.candidate_sets(source, taxonomy.matrix)
    np.testing.assert_allclose(losses.set_loss(logits, allowed), sets, atol=1e-5)
    assert losses.mean_cross_entropy(logits, source) == pytest.approx(plain[y < 4].mean(), rel=1e-5)


@pytest.mark.parametrize("complete", [True, False])
def test_shot_losses_on_a_worked_case(complete):
    p = np.array([0.8, 0.4, 0.1, 0.5])  # of class 1, on two marked pixels, one other, and padding
    logits = jnp.log(jnp.array([(1 - p) / 2, p, (1 - p) / 2])).reshape(1, 3, 1, 4)
    labels = jnp.uint8([[[1, 1, UNLABELLED, PADDING]]])
    marked, unmarked, dice = shots.shot_losses(logits, labels, jnp.uint8([1]), jnp.bool([complete]))
    assert marked == pytest.approx(-np.log(0.8 * 0.4) / 2, rel=1e-5)
    assert unmarked == pytest.approx(-np.log(0.9) / 3 * complete, rel=1e-4)
    assert dice == pytest.approx((1 - (2 * 1.2 + 1) / (1.3 + 2 + 1)) * complete, rel=1e-4)


def test_blur_is_a_gaussian():
    images = np.random.default_rng(0).random((2, 20, 24, 3))
    blurred = augment.blur(jnp.asarray(images), jnp.array([1.15, 0.01]))
    expected = ndimage.gaussian_filter(images[0], (1.15, 1.15, 0), truncate=5)
    np.testing.assert_allclose(blurred[0, 6:-6, 6:-6], expected[6:-6, 6:-6], atol=1e-5)
    np.testing.assert_allclose(blurred[1], images[1], atol=1e-6)


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [
        ((0, 0, 0, 0), (0.8, 0.4, 0.2)),
        ((0.5, 0, 0, 0), (1, 0.6, 0.3)),
        ((0, -1, 0, 0), (0.4968,) * 3),
        ((0, 0, -1, 0), (0.4968,) * 3),
        ((0, 0, 0, 1 / 3), (0.2, 0.8, 0.4)),
    ],
)
def test_jitter_on_one_colour(amounts, expected):
    image = jnp.array([0.8, 0.4, 0.2]).reshape(1, 1, 1, 3)
    result = augment.jitter(image, *jnp.float32(amounts)[:, None])
    np.testing.assert_allclose(result.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("aligned", [False, True])
def test_upsampling_is_bilinear(aligned):
    logits = np.random.default_rng(0).normal(size=(4, 5, 6)).astype(np.float32)
    if aligned:
        expected = ndimage.zoom(logits, (1, 23 / 5, 31 / 6), order=1, mode="nearest")
    else:
        expected = np.stack([cv2.resize(plane, (31, 23)) for plane in logits])
    upsampled = resize.upsample(jnp.asarray(logits[None]), (23, 31), aligned)
    np.testing.assert_allclose(upsampled[0], expected, atol=1e-5)
    labels, sure = label_map(jnp.asarray(logits), jnp.array([23, 31]), (32, 40), aligned)
    np.testing.assert_allclose(sure[:23, :31], special.softmax(expected, 0).max(0), atol=1e-5)
    np.testing.assert_array_equal(labels[:23, :31], expected.argmax(0))


@pytest.mark.parametrize(("grid", "size"), [((9, 30), (65, 128)), ((150, 4), (96, 86))])
@pytest.mark.parametrize("margin", [0.0, 16.0])
def test_blocks_skip_no_class_that_matters(grid, size, margin):
    rng = np.random.default_rng(0)
    logits = ndimage.gaussian_filter(rng.normal(0, 60, (40, *grid)).astype("f"), (0, 1, 1))
    logits[:3, 0, :2] = [[900, 0], [0, 900], [600, 600]]  # the third wins only between cells
    expected = np.stack([cv2.resize(plane, size[::-1]) for plane in logits])
    found = jax.jit(label_map, static_argnums=(2, 3, 4, 5))(
        logits, np.array(size), (96, 128), False, (16, 32), margin
    )
    labels, sure = (np.asarray(own)[: size[0], : size[1]] for own in found)
    np.testing.assert_allclose(
        np.take_along_axis(expected, labels[None], 0)[0], expected.max(0), atol=0.02
    )
    if margin:
        np.testing.assert_allclose(sure, special.softmax(expected, 0).max(0), atol=2e-3)


@pytest.mark.parametrize("classes", [2, 254])
def test_confusion_counts_labelled_pixels(classes):
    rng = np.random.default_rng(0)
    truth = labels_of(rng, [0, classes - 1, UNLABELLED, PADDING], (9, 70))
    predicted = labels_of(rng, range(classes), (9, 70))
    expected = np.zeros((256, classes), int)
    np.add.at(expected, (np.asarray(truth), np.asarray(predicted)), 1)
    np.testing.assert_array_equal(
        confusion.confusion(truth, predicted, classes), expected[:classes]
    )
