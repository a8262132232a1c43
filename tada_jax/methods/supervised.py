"""The tables' lower and upper bounds: plain cross-entropy, with no unlabelled images."""

import dataclasses

import jax
import jax.numpy as jnp

from tada_jax.methods.base import Batch, Method, Networks, Output, Result
from tada_jax.ops import losses, relabel
from tada_jax.taxonomy import Taxonomy


def source_labels(key: jax.Array, labels: jax.Array, taxonomy: Taxonomy, lr: bool) -> jax.Array:
    """Source labels as target classes: by LR, or else each class's first candidate."""
    if lr:
        return relabel.randomise(key, labels, taxonomy.choices)
    return relabel.first_candidate(labels, taxonomy.choices)


def pooled_loss(outputs: list[Output], labels: list[jax.Array]) -> jax.Array:
    """Cross-entropy in which every labelled pixel of every pass weighs the same.

    A mean of their own would let a shot's few pixels outweigh the whole source.
    """
    logits = jnp.concatenate([output.logits for output in outputs], 2)
    return losses.supervised(logits, jnp.concatenate(labels, 1))


@dataclasses.dataclass(frozen=True)
class Source(Method):
    """Supervised on the source and on the shots' marked pixels."""

    randomise: bool = False

    @property
    def streams(self) -> tuple[str, ...]:
        return ("source", *self.shot_stream)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        labels = [source_labels(key, batch["source"].labels, self.taxonomy, self.randomise)]
        labels += [batch[name].labels for name in self.shot_stream]
        outputs = networks.student(*(batch[name].images for name in self.streams))
        return Result({"supervised": pooled_loss(outputs, labels)}, {}, {})


@dataclasses.dataclass(frozen=True)
class Oracle(Method):
    """Supervised on every label of the target's training split."""

    @property
    def streams(self) -> tuple[str, ...]:
        return ("oracle",)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        outputs = networks.student(batch["oracle"].images)
        return Result({"supervised": pooled_loss(outputs, [batch["oracle"].labels])}, {}, {})
