"""TADA (Gong et al., "Taxonomy Adaptive Domain Adaptation"). Equation numbers are the paper's."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp

from tada_jax.methods.base import Batch, Method, Result
from tada_jax.methods.networks import Networks, Output
from tada_jax.methods.supervised import pooled_loss, source_labels
from tada_jax.models import weights
from tada_jax.models.projection import Projection
from tada_jax.models.segmenter import Segmenter
from tada_jax.ops import augment, contrast, losses, mixing, relabel
from tada_jax.ops.resize import at_cells
from tada_jax.taxonomy import PADDING


def pseudo_label(
    logits: jax.Array, inside: jax.Array, threshold: float
) -> tuple[jax.Array, jax.Array]:
    """The teacher's labels, and q: the share of the pixels `inside` that it is sure of."""
    labels, confidence = losses.top_class(logits)
    sure = (confidence >= threshold).astype(jnp.float32)
    return jnp.where(inside, labels, PADDING), losses.mean_over(sure, inside)


@dataclasses.dataclass(frozen=True)
class Tada(Method):
    """Self-training on mixed images. With every module off, it is DACS (Tranheden et al., 2021).

    Attributes:
        bilateral: BMS: shots are pasted into the mixed image. Otherwise they join the source loss.
        randomise: LR.
        relabel_from: RL starts when this share of the steps is done (T); 1 for never.
        relabel_threshold: Delta of Eq. 2.
        contrast_weight: Lambda 3 of Eq. 9; 0 for no contrastive loss.
        rectify: UCT rather than CT.
        confident: The probability from which a pseudo-label counts towards q.
    """

    bilateral: bool = True
    randomise: bool = True
    relabel_from: float = 130_000 / 250_000
    relabel_threshold: float = 0.0
    contrast_weight: float = 0.01
    rectify: bool = True
    confident: float = 0.968

    @property
    def streams(self) -> tuple[str, ...]:
        return ("source", "target", *self.shot_stream)

    def at(self, progress: float) -> Self:
        # Without inconsistent classes RL has nothing to relabel, so its teacher pass is spared.
        started = progress >= self.relabel_from and self.taxonomy.inconsistent
        return dataclasses.replace(self, relabel_from=0.0 if started else 1.0)

    def init(self, model: Segmenter, seed: int) -> weights.Variables:
        if not self.contrast_weight:
            return {}
        samples = jax.ShapeDtypeStruct((2, model.backbone.depth), jnp.float32)
        shapes = weights.shapes_of(Projection(), samples, jax.ShapeDtypeStruct((2,), bool))
        return {"projection": weights.fill(shapes, seed, {})["params"]}

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        label_key, mask_key, noise_key, cell_key = jax.random.split(key, 4)
        source, target = batch["source"], batch["target"]
        shots = [batch[name] for name in self.shot_stream]
        pasted, apart = (shots, []) if self.bilateral else ([], shots)

        # Eq. 1 and 2.
        labels = source_labels(label_key, source.labels, self.taxonomy, self.randomise)
        if self.relabel_from == 0:
            predicted, confidence = losses.top_class(networks.teacher(source.images)[0].logits)
            allowed, threshold = self.taxonomy.allowed, self.relabel_threshold
            labels = relabel.relabel(
                source.labels, labels, predicted, confidence, allowed, threshold
            )

        # Eq. 3 and 4.
        layers = [mixing.Layer(shot.marked(), shot.images, shot.labels) for shot in pasted]
        layers += [
            mixing.Layer(mixing.class_mask(mask_key, labels, self.classes), source.images, labels)
        ]
        mixed = augment.perturb(noise_key, mixing.mix_images(target.images, layers))

        # Eq. 7 needs the teacher on the mixed image, which shares a batch with the target.
        rectified = self.rectify and self.contrast_weight
        on_target, *on_mixed = networks.teacher(target.images, *([mixed] if rectified else []))

        # Eq. 5.
        pseudo_labels, q = pseudo_label(on_target.logits, target.labels != PADDING, self.confident)
        mixed_labels, trust = mixing.mix_labels(pseudo_labels, q, layers)

        # Eq. 9.
        *supervised, student = networks.student(source.images, *(s.images for s in apart), mixed)
        mixed_losses = trust * losses.cross_entropy(student.logits, mixed_labels)
        terms = {
            "source": pooled_loss(supervised, [labels, *(shot.labels for shot in apart)]),
            "mixed": losses.mean_over(mixed_losses, mixed_labels != PADDING),
        }
        if self.contrast_weight:
            teacher = on_mixed[0] if rectified else None
            loss = self._contrast(networks, cell_key, student, teacher, mixed_labels)
            terms["contrast"] = self.contrast_weight * loss
        pictures = {"mixed": mixed, "mixed_labels": mixed_labels, "pseudo_labels": pseudo_labels}
        return Result(terms, {"confident_share": q}, pictures)

    def _contrast(
        self,
        networks: Networks,
        key: jax.Array,
        student: Output,
        teacher: Output | None,
        labels: jax.Array,
    ) -> jax.Array:
        """Eq. 6 on sampled cells of the mixed image, or Eq. 8 given the teacher's view of it."""
        batch, *grid, depth = student.features.shape

        def cells(pixels: jax.Array) -> jax.Array:
            return at_cells(pixels, tuple(grid)).reshape(batch, -1)

        labels = cells(labels)
        wrong = cells(student.cell_logits.argmax(1)) != labels
        index, valid = contrast.sample_cells(key, labels, wrong, self.classes)
        certainty = jnp.ones(index.shape)
        if teacher is not None:
            certainty = cells(losses.top_class(teacher.cell_logits)[1]).ravel()[index]
        samples = student.features.reshape(-1, depth)[index]
        embeddings = Projection().apply({"params": networks.extras["projection"]}, samples, valid)
        return contrast.contrastive_loss(
            jnp.asarray(embeddings), labels.ravel()[index], valid, certainty
        )
