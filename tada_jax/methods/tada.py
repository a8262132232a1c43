"""TADA (Gong et al., "Taxonomy Adaptive Domain Adaptation"). Equation numbers are the paper's."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp

from tada_jax.bounds import Share
from tada_jax.methods.base import Batch, Method, Phase, Result
from tada_jax.methods.networks import Networks, Output
from tada_jax.methods.supervised import pooled_loss, source_labels
from tada_jax.models.initialisers import Declarations
from tada_jax.models.projection import Projection
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables
from tada_jax.ops import augment, contrast, losses, mixing, relabel
from tada_jax.ops.resize import at_cells
from tada_jax.sampling.batches import Crops
from tada_jax.taxonomy import PADDING, UNLABELLED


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
        bilateral: Bilateral mixed sampling (BMS): shots are pasted into the mixed image, as source
            classes are. Without it, they join the source's loss.
        randomise: Label randomisation (LR): each source pixel draws one of its candidates.
        relabel_from: The share of the steps (T) after which relabelling (RL) lets the teacher
            choose among the candidates; 1 for never.
        relabel_threshold: The probability that the teacher needs for that: delta of Eq. 2.
        relabel_share: The share of the siblings' pixels that are relabelled. The others are
            randomised again, as in the authors' release. 1 gives Eq. 2 as written.
        contrast_weight: Of the contrastive loss (CT): lambda 3 of Eq. 9; 0 for none.
        rectify: Weigh that loss by the teacher's confidence, which makes it uncertainty-rectified
            (UCT).
        confident: The probability from which a pseudo-label counts towards q.
    """

    bilateral: bool = True
    randomise: bool = True
    relabel_from: Share = 130_000 / 250_000
    relabel_threshold: float = 0.0
    relabel_share: Share = 0.1
    contrast_weight: float = 0.01
    rectify: bool = True
    confident: float = 0.968
    relabelling: Phase = False

    @property
    def streams(self) -> tuple[str, ...]:
        return ("source", "target", *self.shot_stream)

    def at(self, progress: float) -> Self:
        # Without inconsistent classes RL has nothing to relabel, so its teacher pass is spared.
        started = progress >= self.relabel_from and self.taxonomy.inconsistent
        return dataclasses.replace(self, relabelling=bool(started))

    def init(self, model: Segmenter, seed: int) -> Variables:
        if not self.contrast_weight:
            return {}
        samples = jax.ShapeDtypeStruct((2, model.backbone.depth), jnp.float32)
        declared = Declarations(Projection(), samples, jax.ShapeDtypeStruct((2,), bool))
        return {"projection": declared.initialise(seed)["params"]}

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        label_key, mask_key, noise_key, cell_key = jax.random.split(key, 4)
        source, target = batch["source"], batch["target"]
        shots = [batch[name] for name in self.shot_stream]
        pasted, apart = (shots, []) if self.bilateral else ([], shots)

        # Source labels as target classes (Eq. 1 and 2).
        labels = source_labels(label_key, source.labels, self.taxonomy, self.randomise)
        if self.relabelling:
            labels = self._relabel(networks, jax.random.fold_in(label_key, 1), source, labels)

        # The mixed image (Eq. 3 and 4).
        layers = [mixing.Layer(shot.marked(), shot.images, shot.labels) for shot in pasted]
        layers += [
            mixing.Layer(mixing.class_mask(mask_key, labels, self.classes), source.images, labels)
        ]
        mixed = augment.perturb(noise_key, mixing.mix_images(target.images, layers))

        # Eq. 7 needs the teacher on the mixed image, which shares a batch with the target.
        rectified = self.rectify and self.contrast_weight
        on_target, *on_mixed = networks.teacher(target.images, *([mixed] if rectified else []))

        # Its labels (Eq. 5).
        pseudo_labels, q = pseudo_label(on_target.logits, target.labels != PADDING, self.confident)
        mixed_labels, trust = mixing.mix_labels(pseudo_labels, q, layers)

        # The loss (Eq. 9).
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

    def _relabel(
        self, networks: Networks, key: jax.Array, source: Crops, drawn: jax.Array
    ) -> jax.Array:
        """Eq. 2 on a share of the pixels, so that the teacher's mistakes do not become permanent.

        An unlabelled pixel has no random label to fall back on, and always takes an open class.
        """
        predicted, confidence = losses.top_class(networks.teacher(source.images)[0].logits)
        allowed, threshold = self.taxonomy.allowed, self.relabel_threshold
        chosen = relabel.relabel(source.labels, drawn, predicted, confidence, allowed, threshold)
        taken = jax.random.uniform(key, drawn.shape) < self.relabel_share
        return jnp.where(taken | (drawn == UNLABELLED), chosen, drawn)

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
