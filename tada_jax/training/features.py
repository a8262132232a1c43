"""Runs a frozen backbone over a task's views, once, before the first step."""

from collections.abc import Sequence

import numpy as np

from tada_jax.data import parallel
from tada_jax.data.examples import evenly
from tada_jax.inference.feature_cache import FeatureCache
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables
from tada_jax.sampling.feature_crops import FeatureStream
from tada_jax.sampling.views import View, Viewer

SAMPLED = 13  # one cell in so many goes into the statistics


def open_streams(
    names: Sequence[str], viewer: Viewer, model: Segmenter, features: FeatureCache
) -> tuple[dict[str, FeatureStream], Variables]:
    """The streams, and the head's statistics that standardise the target's features."""
    seen: dict[str, list[tuple[View, np.ndarray]]] = {}
    for name in names:
        count, views = viewer.views(name)
        seen[name] = [
            (view, features.levels(view.image if view.shown is None else view.shown))
            for view in parallel.progress(views, f"features of the {name}", count)
        ]
    # A shot's image is a target image too. A few join those, which they must not crowd out.
    shots, unlabelled = seen.get("shots", []), seen["target"]
    seen["target"] = unlabelled + evenly(shots, len(unlabelled) // 2)
    streams = {name: FeatureStream(own, by_class=name != "target") for name, own in seen.items()}
    cells = [levels.reshape(-1, levels.shape[-1])[::SAMPLED] for _, levels in unlabelled + shots]
    sample = np.concatenate(cells, dtype=np.float32)
    # The floor keeps a channel that hardly varies from being blown up into noise.
    deviation = np.maximum(deviation := sample.std(0), 0.05 * deviation.mean() + 1e-6)
    scale = np.array(model.backbone.level_weights, np.float32) / deviation
    return streams, {"mean": sample.mean(0), "scale": scale}
