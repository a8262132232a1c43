import jax
import numpy as np
import pytest

from tada_jax.models.backbones import dinov2
from tada_jax.models.compute import Compute


@pytest.mark.parametrize("most_scores", [dinov2.MOST_SCORES, 0], ids=["at once", "head by head"])
def test_attention_equals_jaxs_own(most_scores, monkeypatch):
    monkeypatch.setattr(dinov2, "MOST_SCORES", most_scores)
    inputs = 3 * np.random.default_rng(0).normal(size=(3, 2, 21, 3, dinov2.HEAD_WIDTH)).astype("f4")
    found = jax.jit(lambda *inputs: dinov2.attend(*inputs, 21, Compute()))(*inputs)
    np.testing.assert_allclose(found, jax.jit(jax.nn.dot_product_attention)(*inputs), atol=1e-4)
