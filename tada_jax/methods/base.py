"""What the trainer asks of a method, and what it hands one."""

import abc
import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from tada_jax.data.batches import Crops
from tada_jax.models.base import Segmenter
from tada_jax.models.weights import Variables
from tada_jax.ops.resize import upsample
from tada_jax.taxonomy import Taxonomy

Batch = dict[str, Crops]


class Output(NamedTuple):
    """One pass of a network. XLA drops whatever a method does not use."""

    features: jax.Array  # [batch, rows, columns, depth]
    cell_logits: jax.Array  # [batch, classes, rows, columns]
    logits: jax.Array  # [batch, classes, height, width]


@dataclasses.dataclass
class Networks:
    """The networks within one step. Passes asked for together run as one batch."""

    model: Segmenter
    student_params: Variables
    teacher_params: Variables
    statistics: Variables  # the student's running statistics, which its passes update
    extras: Variables  # the parameters from `Method.init`

    def student(self, *passes: jax.Array) -> list[Output]:
        outputs, updated = self._run(self.student_params, passes, ["statistics"])
        self.statistics = updated.get("statistics", {})
        return outputs

    def teacher(self, *passes: jax.Array) -> list[Output]:
        return jax.lax.stop_gradient(self._run(self.teacher_params, passes, [])[0])

    def _run(
        self, params: Variables, passes: tuple[jax.Array, ...], mutable: list[str]
    ) -> tuple[list[Output], Any]:
        # Interleaved rather than joined end to end, so every image stays on its device.
        batch, height, width, _ = passes[0].shape
        images = jnp.stack(passes, 1).reshape(-1, height, width, 3)
        variables = {"params": params, "statistics": self.statistics}
        cells, updated = self.model.apply(variables, images, len(passes), mutable=mutable)
        features, logits = (jnp.unstack(x.reshape(batch, -1, *x.shape[1:]), axis=1) for x in cells)
        return [
            Output(features, logits, upsample(logits, (height, width), self.model.align_corners))
            for features, logits in zip(features, logits)
        ], updated


class Result(NamedTuple):
    terms: dict[str, jax.Array]  # the loss is their sum
    measures: dict[str, jax.Array]  # other scalars to log
    pictures: dict[str, jax.Array]  # batches of images or of label maps, to log


@dataclasses.dataclass(frozen=True)
class Method(abc.ABC):
    """A way to train. It is hashable, and each distinct value compiles to one program."""

    taxonomy: Taxonomy
    has_shots: bool

    @property
    @abc.abstractmethod
    def streams(self) -> tuple[str, ...]:
        """What a batch must hold, out of source, target, shots and oracle."""

    @abc.abstractmethod
    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        """A pure function. The batch's images are in [0, 1]."""

    def init(self, model: Segmenter, seed: int) -> Variables:
        """The parameters of any networks that the method trains beside the student."""
        return {}

    def at(self, progress: float) -> Self:
        """The form that the method takes when this share of the steps is done."""
        return self

    @property
    def classes(self) -> int:
        return len(self.taxonomy.target)

    @property
    def shot_stream(self) -> tuple[str, ...]:
        return ("shots",) if self.has_shots else ()
