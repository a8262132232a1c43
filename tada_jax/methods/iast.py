"""IAST (Mei et al., 2020): self-training with thresholds that follow each image."""

import dataclasses

import jax

from tada_jax.methods.adaptseg import AdaptSeg
from tada_jax.methods.base import Batch, Labelling, Method, Plan, Result, Stage
from tada_jax.methods.networks import Networks
from tada_jax.methods.supervised import Source, pooled_loss
from tada_jax.ops import losses
from tada_jax.ops.thresholds import InstanceAdaptive
from tada_jax.taxonomy import UNLABELLED

ROUNDS = ((0.2, 1.0), (0.25, 5 / 6), (0.3, 2 / 3))  # alpha, and the share of the first rate


@dataclasses.dataclass(frozen=True)
class Iast(Plan):
    """One network: on the source, then against a discriminator, then on its own labels."""

    randomise: bool = False

    def stages(self) -> list[Stage]:
        task = self.taxonomy, self.has_shots
        stages = [
            Stage("source", Source(*task, self.randomise), 0.4),
            Stage("warm_up", WarmUp(*task, self.randomise, 0.05), 0.15, start="source"),
        ]
        for number, (alpha, rate) in enumerate(ROUNDS, 1):
            last = stages[-1].name
            labelling = Labelling((last,), InstanceAdaptive(alpha))
            stages += [Stage(f"round_{number}", Round(*task), 0.15, rate, last, (), labelling)]
        return stages


class WarmUp(AdaptSeg):
    def error(self, scores: jax.Array, domain: float) -> jax.Array:
        return ((scores - domain) ** 2).mean()


class Round(Method):
    """Cross-entropy on the kept pixels, which are also smoothed. The others are sharpened."""

    @property
    def streams(self) -> tuple[str, ...]:
        return ("pseudo", *self.shot_stream)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        outputs = networks.student(*(batch[name].images for name in self.streams))
        logits, labels = outputs[0].logits, batch["pseudo"].labels
        smooth = losses.mean_over(-jax.nn.log_softmax(logits, 1).mean(1), labels < self.classes)
        sharp = losses.mean_over(losses.entropy(logits), labels == UNLABELLED)
        terms = {
            "pseudo": pooled_loss(outputs, [batch[name].labels for name in self.streams]),
            # The division by the classes is in the authors' code, not in their paper.
            "smoothing": 0.1 * smooth / self.classes,
            "entropy": 3.0 * sharp / self.classes,
        }
        return Result(terms, {}, {"target": batch["pseudo"].images, "pseudo_labels": labels})
