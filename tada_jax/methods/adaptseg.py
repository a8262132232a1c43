"""AdaptSeg (Tsai et al., 2018): a discriminator for each head, on its probabilities."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

from tada_jax.methods.base import Batch, Result
from tada_jax.methods.networks import Networks
from tada_jax.methods.supervised import Joint, Source
from tada_jax.models.discriminator import SMALLEST, Discriminator
from tada_jax.models.initialisers import Declarations
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables
from tada_jax.taxonomy import PADDING

SOURCE, TARGET = 0.0, 1.0
HEAD_WEIGHTS = (1.0, 0.2)  # of the adversarial term, for the main head and the auxiliary one


@dataclasses.dataclass(frozen=True)
class AdaptSeg(Source):
    """The network learns to fool the discriminators, while they learn to tell the domains apart.

    The original alternates two updates, but takes both gradients at the same weights. One step
    with stopped gradients is therefore the same.
    """

    adversarial_weight: float = 0.001
    discriminator_rate: float = 1e-4

    @property
    def streams(self) -> tuple[str, ...]:
        return (*super().streams, "target")

    def init(self, model: Segmenter, seed: int) -> Variables:
        maps = jax.ShapeDtypeStruct((1, self.classes, SMALLEST, SMALLEST), jnp.float32)
        declared = Declarations(Discriminator(model.compute), maps)
        each = [declared.initialise(seed + head)["params"] for head in range(model.heads)]
        return {"discriminators": {str(head): params for head, params in enumerate(each)}}

    def optimizers(self) -> dict[str, optax.GradientTransformation]:
        return {"discriminators": optax.adam(self.discriminator_rate, 0.9, 0.99)}

    def view(self, logits: jax.Array) -> jax.Array:
        """What a discriminator is shown."""
        return jax.nn.softmax(logits, 1)

    def error(self, scores: jax.Array, domain: float) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(scores, domain).mean()

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        terms, (on_source, on_target) = self.supervise(networks, batch, key, batch["target"].images)
        discriminator, fixed = Discriminator(networks.model.compute), jax.lax.stop_gradient

        def error(params: Variables, view: jax.Array, domain: float) -> jax.Array:
            return self.error(discriminator.bind({"params": params})(view), domain)

        fooling = telling = jnp.zeros(())
        for head, params in enumerate(networks.extras["discriminators"].values()):
            source, target = (
                self.view(output.heads[head]) * (batch[name].labels != PADDING)[:, None]
                for name, output in (("source", on_source), ("target", on_target))
            )
            fooling += HEAD_WEIGHTS[head] * error(fixed(params), target, SOURCE)
            telling += error(params, fixed(source), SOURCE) + error(params, fixed(target), TARGET)
        terms |= {"adversarial": self.adversarial_weight * fooling, "discriminator": telling / 2}
        return Result(terms)


class AdaptSegTarget(AdaptSeg, Joint):
    """With a loss of their own for the labelled target images: Chen et al.'s baseline."""
