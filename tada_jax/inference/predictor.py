"""A trained network, opened from its workdir."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from tada_jax.data import sizes
from tada_jax.data.sizes import Size
from tada_jax.errors import UserError
from tada_jax.models.base import Segmenter
from tada_jax.models.weights import Variables, blank_variables
from tada_jax.ops.resize import label_map
from tada_jax.taxonomy import Taxonomy
from tada_jax.training import devices, setup
from tada_jax.training.checkpoints import open_checkpoints
from tada_jax.workdir import Workdir

_label_map = jax.jit(lambda *arguments: label_map(*arguments)[0], static_argnums=(2, 3))


@functools.cache
def _network(model: Segmenter) -> Any:
    """The jitted function from variables and one uint8 image to its logits."""

    def logits(variables: Variables, image: jax.Array) -> jax.Array:
        return model.bind(variables)(image[None] / jnp.float32(255)).logits[0]

    return jax.jit(logits, compiler_options=model.compute.compiler_options)


@dataclasses.dataclass(frozen=True)
class Predictor:
    """The student of a run's newest checkpoint. Call it on an RGB array to get class indices."""

    model: Segmenter
    variables: Variables
    taxonomy: Taxonomy
    input_size: Size
    step: int

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        devices.keep_compiled_programs()
        workdir = Workdir(folder)
        config, taxonomy = workdir.config(), workdir.taxonomy()
        if not workdir.has_checkpoint:
            raise UserError(f"{workdir.path} holds no checkpoint yet.")
        config.model.dtype = "auto"  # this may not be the machine that trained it
        model = setup.build_model(config, len(taxonomy.target))
        with open_checkpoints(workdir.checkpoints, writing=False) as checkpoints:
            step, variables = checkpoints.student(blank_variables(model))
        return cls(model, jax.device_put(variables), taxonomy, config.data.target_size, step)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """`[height, width]` uint8 class indices for a `[height, width, 3]` uint8 image."""
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
            raise ValueError(f"expected uint8 [height, width, 3], got {image.dtype} {image.shape}")
        height, width, _ = image.shape
        labels = self.on_canvas(sizes.network_input(image, self.input_size), (height, width))
        return np.asarray(labels)[:height, :width]

    def on_canvas(self, network_input: np.ndarray, shape: tuple[int, ...]) -> jax.Array:
        """Class indices for `shape`, in the top left corner of a `canvas_for` it, on the device."""
        logits = _network(self.model)(self.variables, network_input)
        return _label_map(
            logits, np.array(shape, np.int32), canvas_for(shape), self.model.align_corners
        )


def canvas_for(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Rounds each side up along 256, 384, 512, 768, 1024, ..., so few programs are compiled."""
    units = [max(256 if side <= 256 else 128, 2 ** ((side - 1).bit_length() - 2)) for side in shape]
    return tuple(side + -side % unit for side, unit in zip(shape, units))
