"""Our recipe for short runs and few shots: TADA's mixing, and a loss of their own for the shots."""

import dataclasses

import jax
import jax.numpy as jnp

from tada_jax.methods.base import Batch, Method, Result
from tada_jax.methods.networks import Networks
from tada_jax.methods.tada import pseudo_label
from tada_jax.ops import augment, losses, mixing, relabel
from tada_jax.ops.shots import shot_losses
from tada_jax.taxonomy import PADDING


@dataclasses.dataclass(frozen=True)
class TadaPlus(Method):
    """TADA's mixing and self-training. The set loss replaces relabelling; there is no contrast.

    Attributes:
        marked_weight, unmarked_weight, dice_weight: Of the three `shot_losses`.
        randomise: TADA's label randomisation rather than the set loss.
        confident: The probability from which a pseudo-label counts towards q.
    """

    marked_weight: float = 0.1
    unmarked_weight: float = 1.0
    dice_weight: float = 0.5
    randomise: bool = False
    confident: float = 0.968

    @property
    def streams(self) -> tuple[str, ...]:
        return ("source", "target", *self.shot_stream)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        label_key, mask_key, noise_key, shot_key = jax.random.split(key, 4)
        source, target = batch["source"], batch["target"]
        shots = [batch[name] for name in self.shot_stream]

        # A source pixel may be any of its candidates. A random one stands for them in the pictures.
        drawn = relabel.randomise(label_key, source.labels, self.taxonomy.choices)
        allowed = relabel.candidate_sets(source.labels, self.taxonomy.matrix)
        if self.randomise:
            allowed = losses.one_hot(drawn, self.classes)
        labelled = drawn < self.classes

        # The classes to paste are chosen among the source's own, so a coarse one is pasted whole.
        pasted = mixing.class_mask(mask_key, source.labels, len(self.taxonomy.source)) & labelled
        layers = [mixing.Layer(shot.marked(), shot.images, shot.labels) for shot in shots]
        layers += [mixing.Layer(pasted, source.images, drawn)]
        mixed = augment.perturb(noise_key, mixing.mix_images(target.images, layers))

        (on_target,) = networks.teacher(target.images)
        pseudo_labels, q = pseudo_label(on_target.logits, target.labels != PADDING, self.confident)
        labels, trust = mixing.mix_labels(pseudo_labels, q, layers)
        mixed_allowed = jnp.where(pasted[:, None], allowed, losses.one_hot(labels, self.classes))

        noisy_shots = [augment.perturb(shot_key, shot.images) for shot in shots]
        on_source, on_mixed, *on_shots = networks.student(source.images, mixed, *noisy_shots)
        mixed_losses = trust * losses.set_loss(on_mixed.logits, mixed_allowed)
        terms = {
            "source": losses.mean_over(losses.set_loss(on_source.logits, allowed), labelled),
            "mixed": losses.mean_over(mixed_losses, labels != PADDING),
        }
        for shot, on_shot in zip(shots, on_shots):
            marked, unmarked, dice = shot_losses(
                on_shot.logits, shot.labels, shot.focus, shot.complete
            )
            terms["marked"] = self.marked_weight * marked
            terms["unmarked"] = self.unmarked_weight * unmarked
            terms["dice"] = self.dice_weight * dice
        pictures = {"mixed": mixed, "mixed_labels": labels, "pseudo_labels": pseudo_labels}
        return Result(terms, {"confident_share": q}, pictures)
