"""What the trainer asks of a network."""

import abc
import dataclasses
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


@dataclasses.dataclass(frozen=True)
class Compute:
    """How a network computes. Nothing here changes its parameters or, beyond rounding, its output.

    Attributes:
        dtype: Of activations and products. Parameters and statistics stay float32.
        platform: "cpu", "gpu", "tpu" or "export": each has its best form of some layers.
        remat: Recompute each block in the backward pass, to save memory.
    """

    dtype: str = "float32"
    platform: str = "cpu"
    remat: bool = False

    @property
    def compiler_options(self) -> dict[str, bool | int | str]:
        if self.platform == "cpu" and jax.__version_info__ < (0, 13):  # the option may not last
            # YNNPACK's products are fast, and the rest of what XLA hands it is not.
            return {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
        if self.platform != "gpu":
            return {}
        return {
            # cuBLAS suits these shapes, and trying Triton's kernels on each takes minutes.
            "xla_gpu_enable_triton_gemm": False,
            # Merging products of one input costs more in slicing than it saves.
            "xla_gpu_dot_merger_threshold_mb": 0,
        }


class Cells(NamedTuple):
    """A network's output, on its own grids."""

    features: jax.Array  # [batch, rows, columns, depth], from the backbone
    logits: jax.Array  # [batch, classes, rows, columns], float32; the grid may be finer
    auxiliary: tuple[jax.Array, ...] = ()  # the logits of a head that only training uses


class Segmenter(nn.Module, abc.ABC):
    """A `backbone` and a `head`. Only the backbone is pretrained."""

    classes: int
    compute: Compute

    align_corners: ClassVar[bool]  # how the logits' grid lies on the image
    # Regular expressions that turn a PyTorch checkpoint's names into the backbone's, in turn.
    renames: ClassVar[tuple[tuple[str, str], ...]]
    unused: ClassVar[str]  # matches the checkpoint's names that we have no use for

    @abc.abstractmethod
    def __call__(self, images: jax.Array, groups: int | None = None) -> Cells:
        """Segments `[batch, height, width, 3]` images in [0, 1].

        Training passes `groups`: image i then shares batch statistics with the images of the same
        i % groups, so several passes run as one. Without it, running statistics are used.
        """

    @property
    @abc.abstractmethod
    def depth(self) -> int:
        """The length of a feature vector."""

    @property
    def heads(self) -> int:
        """With the auxiliary one, if there is one."""
        return 1

    @abc.abstractmethod
    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """Whether training leaves the parameter at `path` as it is."""

    def standardise(self, images: jax.Array) -> jax.Array:
        scaled = (images - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_DEVIATION)
        return scaled.astype(self.compute.dtype)
