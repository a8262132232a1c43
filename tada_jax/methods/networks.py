"""The networks that a method's loss can run."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tada_jax.models.base import Logits
from tada_jax.models.heads.pixels import Noise
from tada_jax.models.segmenter import ModelOutput, Segmenter
from tada_jax.models.variables import Variables
from tada_jax.ops.resize import upsample
from tada_jax.sampling.feature_crops import FeatureCrops


class Output(NamedTuple):
    """One pass of a network. XLA drops whatever a method does not use."""

    features: jax.Array  # [batch, rows, columns, depth]
    cell_logits: jax.Array  # [batch, classes, rows, columns]
    heads: list[jax.Array]  # [batch, classes, height, width]: the main head, then any auxiliary one

    @property
    def logits(self) -> jax.Array:
        return self.heads[0]


@dataclasses.dataclass
class Networks:
    """The networks within one step. Passes asked for together run as one batch."""

    model: Segmenter
    student_params: Variables
    teacher_params: Variables
    statistics: Variables  # the student's running statistics, which its passes update
    extras: Variables  # the parameters from `Method.init`
    mentor_variables: Sequence[Variables] = ()

    def student(self, *passes: jax.Array, params: Variables | None = None) -> list[Output]:
        """`params` stand in for the student's, for a method that reroutes their gradient."""
        outputs, updated = self._run(params or self.student_params, passes, ["statistics"])
        self.statistics = updated.get("statistics", {})
        return outputs

    def student_aside(self, aside: jax.Array, *passes: jax.Array) -> list[Output]:
        """`student`, with the first pass left out of the running statistics."""
        if not self.statistics.get("backbone"):
            return self.student(aside, *passes)
        return self._run(self.student_params, (aside,), [])[0] + self.student(*passes)

    def teacher(self, *passes: jax.Array) -> list[Output]:
        return jax.lax.stop_gradient(self._run(self.teacher_params, passes, [])[0])

    def decode(
        self, crops: FeatureCrops, noise: Noise | None = None, teacher: bool = False
    ) -> Logits:
        """A pass of the student's head alone, or of the teacher's, on features from before."""
        params = self.teacher_params if teacher else self.student_params
        head = self.model.head.bind(
            {"params": params["head"], "statistics": self.statistics["head"]}
        )
        return head.decode(crops.features, crops.images, noise)

    def mentors(self, images: jax.Array) -> list[Output]:
        """One pass of each of the stage's mentors, as they would predict."""
        return [
            self._output(self.model.bind(variables)(images), images)
            for variables in self.mentor_variables
        ]

    def _run(
        self, params: Variables, passes: tuple[jax.Array, ...], mutable: list[str]
    ) -> tuple[list[Output], Any]:
        # Interleaved rather than joined end to end, so every image stays on its device.
        batch, height, width, _ = passes[0].shape
        images = jnp.stack(passes, 1).reshape(-1, height, width, 3)
        variables = {"params": params, "statistics": self.statistics}
        cells, updated = self.model.apply(variables, images, len(passes), mutable=mutable)
        arrays, structure = jax.tree.flatten(cells)
        apart = zip(*(jnp.unstack(x.reshape(batch, -1, *x.shape[1:]), axis=1) for x in arrays))
        return [self._output(jax.tree.unflatten(structure, own), images) for own in apart], updated

    def _output(self, cells: ModelOutput, images: jax.Array) -> Output:
        size, aligned = (images.shape[1], images.shape[2]), self.model.align_corners
        heads = [upsample(logits, size, aligned) for logits in (cells.logits, *cells.auxiliary)]
        return Output(cells.features, cells.logits, heads)
