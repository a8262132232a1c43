"""FDA (Yang and Soatto, 2020): source images with a target image's low frequencies."""

import dataclasses
import functools
import math
from typing import Annotated

import jax

from tada_jax.bounds import POSITIVES
from tada_jax.methods.base import Batch, Labelling, Plan, Result, Stage
from tada_jax.methods.networks import Networks
from tada_jax.methods.supervised import Source, pooled_loss
from tada_jax.ops import losses, style
from tada_jax.ops.thresholds import ClassBalanced
from tada_jax.taxonomy import PADDING


@dataclasses.dataclass(frozen=True)
class Fda(Plan):
    """One network for each of `betas`, then one with the first on their mean's pseudo-labels."""

    randomise: bool = False
    betas: Annotated[tuple[float, ...], POSITIVES] = (0.01, 0.05, 0.09)

    def stages(self) -> list[Stage]:
        band = functools.partial(Band, self.taxonomy, self.has_shots, self.randomise)
        bands = [Stage(f"beta_{beta}", band(beta)) for beta in dict.fromkeys(self.betas)]
        labelling = Labelling(tuple(stage.name for stage in bands), ClassBalanced(0.34, 0.9))
        return [*bands, Stage("retrained", band(self.betas[0], "pseudo"), labelling=labelling)]


@dataclasses.dataclass(frozen=True)
class Band(Source):
    beta: float = 0.01
    target: str = "target"  # the stream; "pseudo" adds its labels' cross-entropy

    @property
    def streams(self) -> tuple[str, ...]:
        return (*super().streams, self.target)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        source, target = batch["source"], batch[self.target]
        restyled = style.swap_amplitude(source.images, target.images, self.beta)
        batch = batch | {"source": source._replace(images=restyled)}
        terms, (_, on_target) = self.supervise(networks, batch, key, target.images)

        penalty = ((losses.entropy(on_target.logits) / math.log(self.classes)) ** 2 + 1e-8) ** 2
        terms["entropy"] = 0.005 * losses.mean_over(penalty, target.labels != PADDING)
        if self.target == "pseudo":
            terms["pseudo"] = pooled_loss([on_target], [target.labels])
        return Result(terms, {}, {"restyled": restyled.clip(0, 1)})
