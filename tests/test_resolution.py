"""The working size, marks that survive scaling, and tiles."""

import types

import cv2
import flax.linen as nn
import numpy as np
import pytest
from trees import save

from tada_jax.config import working_size
from tada_jax.data import sizes, tiles
from tada_jax.inference.tiles import logits_of
from tada_jax.models.compute import Compute
from tada_jax.models.segmenter import ModelOutput
from tada_jax.sampling.batches import batch_at
from tada_jax.sampling.streams import Sampling
from tada_jax.taxonomy import UNLABELLED


def discs(shape, radius):
    """A shot of discs, whose thickness is their radius."""
    labels = np.full(shape, UNLABELLED, np.uint8)
    for share in (0.25, 0.75):
        cv2.circle(labels, (round(share * shape[1]), shape[0] // 2), radius, 1, -1)
    return types.SimpleNamespace(focus=1, example=types.SimpleNamespace(labels=lambda: labels))


@pytest.mark.parametrize(
    ("shape", "radius", "scale"),
    [
        ((120, 120), 25, 3.08),  # small images are enlarged
        ((400, 500), 60, 1),
        ((3000, 4000), 400, 0.155),  # large ones shrink if their things are large,
        ((3000, 4000), 30, 0.4),  # less so if they are thin,
        ((3000, 4000), 3, 1),  # and not at all for specks
        ((500, 600), 2, 1.5),
    ],
)
def test_the_scale_follows_the_images_and_the_shots(shape, radius, scale):
    area = working_size.working_area(own := np.prod(shape), [discs(shape, radius)], 3, 288_000)
    assert (area / own) ** 0.5 == pytest.approx(scale, rel=0.03)


def test_check_and_train_say_the_same_scale(farm, tmp_path, capsys):
    farm.check(model="dinov2_tiny", data__target_size="auto")
    assert "Working at 448x308, 9.48 times the images' own scale, whole" in capsys.readouterr().out
    farm.train(tmp_path / "run")
    assert "Working at 48x32, 1.00 times" in capsys.readouterr().out


def test_no_mark_vanishes_in_scaling_and_no_region_grows():
    rng = np.random.default_rng(0)
    for _ in range(20):
        labels, size = (
            np.full((300, 400), UNLABELLED, np.uint8),
            tuple(rng.integers(20, 90, 2).tolist()),
        )
        labels[rng.integers(100), rng.integers(400)] = 0
        cv2.line(labels, (0, int(rng.integers(130, 170))), (399, 150), 1)
        labels[220:, 100:300] = 2
        small = sizes.resize_marks(labels, size)
        assert (small == 0).sum() == 1
        near_line = cv2.dilate(np.uint8(small == 1), np.ones((3, 3), np.uint8))
        assert sizes.resize_labels(near_line, (400, 300))[labels == 1].all()
        np.testing.assert_array_equal(small == 2, sizes.resize_labels(labels, size) == 2)


def test_a_speck_in_a_large_photo_reaches_training(farm):
    speck = np.zeros((2000, 3000), bool)
    speck[1001:1006, 1001:1006] = True
    for index, name in enumerate(("crop", "weed", "stone")):
        save(farm.root / f"new/marks/{name}/{index}.png", speck)
    farm.edit("per_class: 2", "masks: marks")
    streams = farm.streams(["shots"], Sampling((48, 32), (48, 32), zoom=1.4, aim_shots=True))
    assert batch_at(streams, 0, 0, 48, 24)["shots"].marked().any((1, 2)).all()


def test_tiles_cover_any_image_within_their_limit():
    for shape in np.random.default_rng(0).integers(14, 9000, (300, 2)).tolist():
        grid, tile = (tiles.tile_shape(shape, side, 14) for side in (0, 560))
        assert np.prod(tile) <= 1600
        for length, own in zip(grid, tile):
            starts = tiles.starts(length, own, 560, 14)
            assert (starts[0], starts[-1] + own) == (0, length)
            assert (np.diff(starts) <= own - 4).all()


class Brightness(nn.Module):
    """Gives each 2x2's red, and the red of the whole tile."""

    tile, classes, align_corners, compute = 140, 2, False, Compute()
    backbone = types.SimpleNamespace(stride=14)

    def __call__(self, images):
        red = nn.avg_pool(images, (2, 2), (2, 2))[:, None, :, :, 0]
        return ModelOutput(
            red,
            red * np.float32([1, 0])[:, None, None]
            + red.mean() * np.float32([0, 1])[:, None, None],
        )


def test_tiles_land_in_their_places_and_leave_no_seam():
    image = np.random.default_rng(0).integers(50, size=(280, 420, 3), dtype=np.uint8)
    image += np.linspace(0, 200, 420).astype(np.uint8)[:, None]
    local, of_tile = np.asarray(logits_of(Brightness(), {}, image))
    np.testing.assert_allclose(local, cv2.resize(image[..., 0] / 255, (210, 140)), atol=1e-5)
    # Cut hard, neighbouring tiles would differ by a third of the whole range.
    assert np.abs(np.diff(of_tile)).max() < 0.1 * np.ptp(of_tile)
