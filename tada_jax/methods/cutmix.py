"""CutMix consistency (French et al., 2020). It uses no source image."""

import dataclasses

import jax
import jax.numpy as jnp

from tada_jax.methods.base import Batch, Method, Result
from tada_jax.methods.networks import Networks
from tada_jax.methods.supervised import pooled_loss
from tada_jax.ops import losses, mixing
from tada_jax.taxonomy import PADDING


@dataclasses.dataclass(frozen=True)
class CutMix(Method):
    """On a mix of two images, the student must give the same mix of the teacher's predictions."""

    confident: float = 0.97

    @property
    def streams(self) -> tuple[str, ...]:
        return ("labelled", "target", "second_target")

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        labelled, under, over = (batch[name] for name in self.streams)
        box = mixing.half_box(key, under.labels.shape)
        mixed = mixing.mix_images(under.images, [mixing.Layer(box, over.images, over.labels)])
        inside = jnp.where(box, over.labels, under.labels) != PADDING

        on_under, on_over = networks.teacher(under.images, over.images)
        wanted = jax.nn.softmax(jnp.where(box[:, None], on_over.logits, on_under.logits), 1)
        q = losses.mean_over((wanted.max(1) >= self.confident).astype(jnp.float32), inside)

        on_labelled, on_mixed = networks.student(labelled.images, mixed)
        errors = ((jax.nn.softmax(on_mixed.logits, 1) - wanted) ** 2).sum(1)
        terms = {
            "labelled": pooled_loss([on_labelled], [labelled.labels]),
            "consistency": q * losses.mean_over(errors, inside),
        }
        return Result(terms, {"confident_share": q}, {"mixed": mixed})
