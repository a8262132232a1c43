"""DST-CBC (Feng et al., 2020): self-training on a growing share of each class. No source image."""

import dataclasses

import jax
import jax.numpy as jnp

from tada_jax.bounds import Rate
from tada_jax.methods.base import Batch, Labelling, Method, Plan, Result, Stage
from tada_jax.methods.networks import Networks
from tada_jax.methods.supervised import Target, pooled_loss
from tada_jax.ops import losses
from tada_jax.ops.thresholds import ClassBalanced

ROUNDS = 5


@dataclasses.dataclass(frozen=True)
class DstCbc(Plan):
    """One network: supervised for half of the steps, then on 20, 40, ... 100% of its own labels."""

    gamma: Rate = 9.0

    def stages(self) -> list[Stage]:
        task = self.taxonomy, self.has_shots
        stages = [Stage("supervised", Target(*task), 0.5)]
        for number in range(1, ROUNDS + 1):
            name, last = f"round_{number}", stages[-1].name
            labelling = Labelling((last,), ClassBalanced(number / ROUNDS))
            method = Round(*task, self.gamma)
            stages += [Stage(name, method, 0.5 / ROUNDS, start=last, labelling=labelling)]
        return stages


@dataclasses.dataclass(frozen=True)
class Round(Method):
    """A pseudo-label weighs the student's own probability of it, to the power `gamma`."""

    gamma: float

    @property
    def streams(self) -> tuple[str, ...]:
        return ("labelled", "pseudo")

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        labelled, pseudo = batch["labelled"], batch["pseudo"]
        on_labelled, on_pseudo = networks.student(labelled.images, pseudo.images)
        errors = losses.cross_entropy(on_pseudo.logits, pseudo.labels)
        trust = jax.lax.stop_gradient(jnp.exp(-self.gamma * errors))
        terms = {
            "labelled": pooled_loss([on_labelled], [labelled.labels]),
            "pseudo": losses.mean_over(trust * errors, pseudo.labels < self.classes),
        }
        return Result(terms, {}, {"target": pseudo.images, "pseudo_labels": pseudo.labels})
