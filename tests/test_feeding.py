"""Batches that an accelerator cuts for itself."""

import types

import jax
import numpy as np
import pytest

from tada_jax.run.devices import Layout
from tada_jax.sampling.feature_crops import FeatureStream
from tada_jax.sampling.views import View
from tada_jax.training import feeding


@pytest.fixture
def streams():
    rng = np.random.default_rng(0)

    def seen(rows, columns):
        image = rng.integers(256, size=(7 * rows, 7 * columns, 3), dtype=np.uint8)
        view = View(image, image[..., 0] % 3, rng.random(3) < 0.5)
        return view, rng.random((rows, columns, 5)).astype(np.float16)

    return {
        "shots": FeatureStream([seen(9, 4), seen(3, 3), seen(5, 11)], by_class=True),
        "target": FeatureStream([seen(6, 6)], by_class=False),
    }


def test_the_device_cuts_the_batches_that_the_host_would(streams):
    feeds = [own(streams, Layout(4), 3, 4, 21) for own in (feeding.from_device, feeding.from_host)]
    for step in range(10):
        for ours, theirs in zip(*(jax.tree.leaves(feed(step)) for feed in feeds), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("stats", "fits"),
    [(None, False), ({"bytes_limit": 50_000}, False), ({"bytes_limit": 10**5}, True)],
)
def test_views_stay_on_the_host_where_they_would_crowd_the_device(
    streams, monkeypatch, stats, fits
):
    device = types.SimpleNamespace(memory_stats=lambda: stats)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert feeding.fits_on_device(streams) == fits
