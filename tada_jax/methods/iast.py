"""IAST (Mei et al., 2020): self-training with thresholds that follow each image."""

import dataclasses
import functools
from typing import Annotated

import jax

from tada_jax.bounds import Bounds
from tada_jax.methods.adaptseg import AdaptSeg
from tada_jax.methods.base import Batch, Labelling, Method, Plan, Result, Stage
from tada_jax.methods.networks import Networks
from tada_jax.methods.supervised import Source, pooled_loss
from tada_jax.ops import losses
from tada_jax.ops.thresholds import InstanceAdaptive
from tada_jax.taxonomy import UNLABELLED

ALPHAS = (0.2, 0.25, 0.3)  # of each round: about the share of each class that it keeps
FOUR = Bounds(lambda rates: len(rates) == 4 and min(rates) > 0, "four positive numbers")


@dataclasses.dataclass(frozen=True)
class Iast(Plan):
    """One network: on the source, then against a discriminator, then on its own labels.

    Attributes:
        rates: Of the warm-up and of each round, as shares of the source stage's.
        fix_statistics: BatchNorm keeps the statistics that the source stage left.
    """

    randomise: bool = False
    rates: Annotated[tuple[float, ...], FOUR] = (0.2, 0.3, 0.25, 0.2)
    fix_statistics: bool = True

    def stages(self) -> list[Stage]:
        task = self.taxonomy, self.has_shots
        stages = [Stage("source", Source(*task, self.randomise), 0.4)]
        later = functools.partial(Stage, share=0.15, fix_statistics=self.fix_statistics)
        warm_up = WarmUp(*task, self.randomise, 0.05)
        stages += [later("warm_up", warm_up, rate=self.rates[0], start="source")]
        for number, (alpha, rate) in enumerate(zip(ALPHAS, self.rates[1:]), 1):
            name, last = f"round_{number}", stages[-1].name
            labelling = Labelling((last,), InstanceAdaptive(alpha))
            stages += [later(name, Round(*task), rate=rate, start=last, labelling=labelling)]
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
