"""Plain cross-entropy, with no unlabelled images: the tables' bounds, and the baselines' base."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp

from tada_jax.methods.base import Batch, Method, Result, Terms
from tada_jax.methods.networks import Networks, Output
from tada_jax.ops import losses, relabel
from tada_jax.taxonomy import Taxonomy

HEAD_WEIGHTS = (1.0, 0.1)  # the main head, and the auxiliary one


def source_labels(
    key: jax.Array, labels: jax.Array, taxonomy: Taxonomy, randomise: bool
) -> jax.Array:
    """Source labels as target classes: a random candidate for each pixel, or else the first."""
    if randomise:
        return relabel.randomise(key, labels, taxonomy.choices)
    return relabel.first_candidate(labels, taxonomy.choices)


def pooled_loss(outputs: list[Output], labels: list[jax.Array]) -> jax.Array:
    """Cross-entropy in which every labelled pixel of every pass weighs the same.

    A mean of their own would let a shot's few pixels outweigh the whole source.
    """
    heads = (jnp.concatenate(logits, 2) for logits in zip(*(output.heads for output in outputs)))
    joined = jnp.concatenate(labels, 1)
    terms = (
        weight * losses.mean_cross_entropy(head, joined)
        for weight, head in zip(HEAD_WEIGHTS, heads)
    )
    return sum(terms, jnp.zeros(()))


@dataclasses.dataclass(frozen=True)
class Source(Method):
    """Supervised on the source and on the shots' marked pixels."""

    randomise: bool = False

    @property
    def streams(self) -> tuple[str, ...]:
        return ("source", *self.shot_stream)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        return Result(self.supervise(networks, batch, key)[0])

    def supervise(
        self, networks: Networks, batch: Batch, key: jax.Array, *others: jax.Array
    ) -> tuple[Terms, list[Output]]:
        """The terms, and the student's outputs for the source and for each of `others`."""
        source, shots = batch["source"], [batch[name] for name in self.shot_stream]
        labels = [source_labels(key, source.labels, self.taxonomy, self.randomise)]
        labels += [shot.labels for shot in shots]
        outputs = networks.student(source.images, *(shot.images for shot in shots), *others)
        loss = pooled_loss(outputs[: len(labels)], labels)
        return {"supervised": loss}, [outputs[0], *outputs[len(labels) :]]


@dataclasses.dataclass(frozen=True)
class Joint(Source):
    """Supervised on the source and on the labelled target images, each with a mean of its own."""

    @property
    def streams(self) -> tuple[str, ...]:
        return ("source", "labelled")

    def supervise(
        self, networks: Networks, batch: Batch, key: jax.Array, *others: jax.Array
    ) -> tuple[Terms, list[Output]]:
        source, labelled = batch["source"], batch["labelled"]
        labels = source_labels(key, source.labels, self.taxonomy, self.randomise)
        # BatchNorm statistics between the two domains' would suit neither.
        on_source, on_labelled, *rest = networks.student_aside(
            source.images, labelled.images, *others
        )
        terms = {
            "source": pooled_loss([on_source], [labels]),
            "labelled": pooled_loss([on_labelled], [labelled.labels]),
        }
        return terms, [on_source, *rest]


@dataclasses.dataclass(frozen=True)
class Target(Method):
    """Supervised on the labelled target images alone."""

    stream: ClassVar[str] = "labelled"

    @property
    def streams(self) -> tuple[str, ...]:
        return (self.stream,)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        crops = batch[self.stream]
        loss = pooled_loss(networks.student(crops.images), [crops.labels])
        return Result({"supervised": loss})


class Oracle(Target):
    """Supervised on every label of the target's training split."""

    stream = "oracle"
