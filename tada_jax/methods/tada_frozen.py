"""Our recipe for few shots: a decoder that sees the pixels, on a frozen backbone's features.

The backbone sees each image whole, and only once. That leaves time for many steps, and a source
that looks nothing like the target cannot bend the features.
"""

import dataclasses
import functools
from typing import ClassVar, Self

import jax
import jax.numpy as jnp

from tada_jax.bounds import Dropout, Share
from tada_jax.methods.base import Batch, Method, Phase, Result, Terms
from tada_jax.methods.networks import Networks
from tada_jax.models.base import Logits
from tada_jax.ops import augment, losses, relabel, sets
from tada_jax.ops.resize import one_pixel_a_cell
from tada_jax.ops.shots import SMALLEST
from tada_jax.sampling.feature_crops import FeatureCrops
from tada_jax.taxonomy import UNLABELLED


@dataclasses.dataclass(frozen=True)
class TadaFrozen(Method):
    """The set loss on the shots and on any source, and self-training on the target.

    Attributes:
        marked_weight: Of a term in which each crop's marked pixels count alike, however few.
        unmarked_weight: Of saying that a shot's other pixels are not its class.
        dice_weight: Of the Dice losses, which give small classes their due.
        source_weight: Of the source's terms, where the shots' is 1.
        self_training_from: The share of the steps after which it starts; 1 for never.
        confident: The probability from which a pseudo-label counts.
        balance: The power in `sets.balanced`.
        dropout, strong_dropout: Of the features, under labels and under pseudo-labels.
        restyle: See `augment.perturb_features`.
    """

    marked_weight: float = 0.05
    unmarked_weight: float = 1.0
    dice_weight: float = 0.5
    source_weight: float = 0.5
    self_training_weight: float = 1.0
    self_training_from: Share = 0.33
    confident: float = 0.5
    balance: float = 0.5
    dropout: Dropout = 0.2
    strong_dropout: Dropout = 0.8
    restyle: float = 0.5
    self_training: Phase = False

    reads_features: ClassVar = True

    @property
    def streams(self) -> tuple[str, ...]:
        return (*self.shot_stream, *["source"] * bool(self.taxonomy.source), "target")

    def at(self, progress: float) -> Self:
        return dataclasses.replace(self, self_training=progress >= self.self_training_from)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        labelled_key, target_key = jax.random.split(key)
        terms: Terms = {}
        pictures: dict[str, jax.Array] = {}
        for index, name in enumerate(self.streams[:-1]):
            crops = batch[name]
            noise_key, pixel_key = jax.random.split(jax.random.fold_in(labelled_key, index))
            logits = self._noisy_pass(networks, crops, noise_key)
            # The coarse logits must be right on their own, since self-training relies on them.
            for own in logits:
                p = jax.nn.softmax(own, 1)
                labels = one_pixel_a_cell(pixel_key, crops.labels, own.shape[2:])
                new = self._shots(p, labels, crops) if name == "shots" else self._source(p, labels)
                terms |= {term: terms.get(term, 0) + value for term, value in new.items()}
            pictures |= {name: crops.images, f"{name}_prediction": logits.fine[:1].argmax(1)}
        loss, share = jnp.zeros(()), jnp.zeros(())
        if self.self_training:
            loss, share = self._self_training(networks, batch["target"], target_key)
        return Result(terms | {"self_training": loss}, {"confident_share": share}, pictures)

    def _noisy_pass(self, networks: Networks, crops: FeatureCrops, key: jax.Array) -> Logits:
        colour_key, noise_key = jax.random.split(key)
        amounts = jax.random.uniform(colour_key, (4, len(crops.images)), float, -0.25, 0.25)
        brightness, contrast, saturation, hue = amounts
        images = augment.jitter(crops.images, brightness, contrast, saturation, hue / 5)
        return networks.decode(crops._replace(images=images), self._noise(noise_key, self.dropout))

    def _shots(self, p: jax.Array, labels: jax.Array, crops: FeatureCrops) -> Terms:
        """A marked pixel is its class. An unmarked one is none of those marked in full."""
        truth, complete = losses.one_hot(labels, self.classes), crops.complete[:, :, None, None]
        marked, unmarked = labels < self.classes, labels == UNLABELLED
        allowed = truth | (unmarked[:, None] & ~complete)
        errors = sets.surprise(p, allowed)
        each = (errors * marked).sum((1, 2)) / jnp.maximum(
            marked.sum((1, 2)), SMALLEST * marked[0].size
        )
        return {
            "marked": (errors * marked).mean() + self.marked_weight * each.mean(),
            "unmarked": self.unmarked_weight * (errors * unmarked).mean(),
            "dice": self.dice_weight
            * sets.dice(p, truth, complete & allowed.any(1, keepdims=True)),
        }

    def _source(self, p: jax.Array, labels: jax.Array) -> Terms:
        """A pixel is any of its candidates. Dice is for the classes that need no shots."""
        allowed = relabel.candidate_sets(labels, self.taxonomy.matrix)
        labelled = allowed.any(1)
        consistent = jnp.array([kind == "consistent" for kind in self.taxonomy.kinds])
        dice = sets.dice(p, allowed, consistent[:, None, None] & labelled[:, None])
        errors = losses.mean_over(sets.surprise(p, allowed), labelled)
        return {"source": self.source_weight * (errors + self.dice_weight * dice)}

    def _self_training(
        self, networks: Networks, crops: FeatureCrops, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """With most channels dropped, the student must still give the teacher's class.

        It is done on the backbone's grid, which costs little and leaves outlines to true labels.
        """
        teacher = jax.nn.softmax(networks.decode(crops, teacher=True).coarse, 1)
        teacher = sets.balanced(teacher, self.balance)
        sure = teacher.max(1) >= self.confident
        student = networks.decode(crops, self._noise(key, self.strong_dropout)).coarse
        errors = losses.cross_entropy(student, teacher.argmax(1).astype(jnp.uint8))
        return self.self_training_weight * (errors * sure).mean(), sure.mean()

    def _noise(self, key: jax.Array, dropout: float) -> functools.partial[jax.Array]:
        return functools.partial(
            augment.perturb_features, key, dropout=dropout, restyle=self.restyle
        )


class Quick(TadaFrozen):
    """The same loss, for a first look. Its recipe has fewer steps, and views that stay cached."""

    shares_features: ClassVar = True
