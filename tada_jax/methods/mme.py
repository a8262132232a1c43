"""Minimax entropy (Saito et al., 2019), for each pixel. Its variant also sets `model.cosine`."""

import dataclasses

import jax

from tada_jax.methods.base import Batch, Result
from tada_jax.methods.networks import Networks
from tada_jax.methods.supervised import Joint
from tada_jax.ops import losses
from tada_jax.taxonomy import PADDING


@dataclasses.dataclass(frozen=True)
class Mme(Joint):
    """On unlabelled images the features lower the entropy, and the classifier raises it."""

    entropy_weight: float = 0.1

    @property
    def streams(self) -> tuple[str, ...]:
        return (*super().streams, "target")

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        terms, _ = self.supervise(networks, batch, key)
        params, target = networks.student_params, batch["target"]
        head = {
            name: _reverse_gradient(value) if name.endswith("classifier") else value
            for name, value in params["head"].items()
        }
        (on_target,) = networks.student(target.images, params=params | {"head": head})
        entropy = losses.mean_over(losses.entropy(on_target.logits), target.labels != PADDING)
        return Result(terms | {"entropy": self.entropy_weight * entropy})


def _reverse_gradient(x: jax.Array) -> jax.Array:
    return 2 * jax.lax.stop_gradient(x) - x
