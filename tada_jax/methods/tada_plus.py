"""Our recipe for short runs and few shots: TADA's mixing, and a loss of their own for the shots."""

import dataclasses

import jax
import jax.numpy as jnp

from tada_jax.methods.base import Batch, Method, Networks, Result
from tada_jax.methods.tada import pseudo_label
from tada_jax.ops import augment, losses, mixing, relabel, shots
from tada_jax.taxonomy import PADDING, UNLABELLED


@dataclasses.dataclass(frozen=True)
class TadaPlus(Method):
    marked_weight: float = 0.1
    unmarked_weight: float = 1.0
    dice_weight: float = 0.5
    balance: float = 0.5
    randomise: bool = False
    confident: float = 0.968
    rest: float = 0.0
    masked: float = 0.0

    @property
    def streams(self) -> tuple[str, ...]:
        return ("source", "target", *self.shot_stream)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        label_key, mask_key, noise_key, shot_key = jax.random.split(key, 4)
        source, target = batch["source"], batch["target"]
        shot_crops = [batch[name] for name in self.shot_stream]

        labels = relabel.randomise(label_key, source.labels, self.taxonomy.choices)
        allowed = relabel.candidate_sets(source.labels, self.taxonomy.matrix)
        if self.randomise:
            allowed = losses.one_hot(labels, self.classes)
        # Classes are drawn among the source's own, so that a coarse class is pasted whole.
        from_source = mixing.class_mask(mask_key, source.labels, len(self.taxonomy.source))
        from_source &= labels < self.classes
        layers = [mixing.Layer(shot.marked(), shot.images, shot.labels) for shot in shot_crops]
        layers += [mixing.Layer(from_source, source.images, labels)]

        on_target, *on_shots = networks.teacher(
            target.images, *([shot_crops[0].images] if self.rest else [])
        )
        pseudo_labels, q = pseudo_label(on_target.logits, target.labels != PADDING, self.confident)
        mixed_labels, trust = mixing.mix_labels(pseudo_labels, q, layers)
        mixed = augment.perturb(noise_key, mixing.mix_images(target.images, layers))
        if self.masked:
            b, h, w, _ = mixed.shape
            keep = (
                jax.random.uniform(jax.random.fold_in(key, 9), (b, h // 28 + 1, w // 28 + 1))
                > self.masked
            )
            mixed = jnp.where(keep.repeat(28, 1).repeat(28, 2)[:, :h, :w, None], mixed, 0.45)
        mixed_allowed = jnp.where(
            from_source[:, None], allowed, losses.one_hot(mixed_labels, self.classes)
        )

        noisy = [augment.perturb(shot_key, shot.images) for shot in shot_crops]
        on_source, on_mixed, *outputs = networks.student(source.images, mixed, *noisy)
        source_losses = losses.set_loss(on_source.logits, allowed)
        mixed_losses = trust * losses.set_loss(on_mixed.logits, mixed_allowed)
        terms = {
            "source": losses.balanced_mean(
                source_losses, source.labels, len(self.taxonomy.source), self.balance
            ),
            "mixed": losses.balanced_mean(mixed_losses, mixed_labels, self.classes, self.balance),
        }
        for shot, output in zip(shot_crops, outputs):
            marked, unmarked, dice = shots.shot_losses(
                output.logits, shot.labels, shot.focus, shot.complete
            )
            terms["marked"] = self.marked_weight * marked
            terms["unmarked"] = self.unmarked_weight * unmarked
            terms["dice"] = self.dice_weight * dice
            if self.rest:
                others = (jnp.arange(self.classes) != shot.focus[:, None])[:, :, None, None]
                rest, rq = pseudo_label(
                    jnp.where(others, on_shots[0].logits, -1e9),
                    shot.labels == UNLABELLED,
                    self.confident,
                )
                terms["rest"] = self.rest * rq * losses.supervised(output.logits, rest)
        pictures = {"mixed": mixed, "mixed_labels": mixed_labels, "pseudo_labels": pseudo_labels}
        return Result(terms, {"confident_share": q}, pictures)
