"""What a backbone and a head must offer. A cell is one place in a grid that lies on the image."""

import abc
import dataclasses
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax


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


class Features(NamedTuple):
    """A backbone's `[batch, rows, columns, depth]` outputs. XLA drops those that no head reads."""

    last: jax.Array
    earlier: jax.Array  # of the stage before the last, for an auxiliary head
    levels: jax.Array  # several stages, joined along the depth


class Logits(NamedTuple):
    """A head's float32 `[batch, classes, rows, columns]` outputs."""

    fine: jax.Array  # the prediction
    coarse: jax.Array  # on the backbone's grid, before any refining


class Backbone(nn.Module, abc.ABC):
    compute: Compute

    # Regular expressions that turn a PyTorch checkpoint's names into ours, in turn.
    renames: ClassVar[tuple[tuple[str, str], ...]]
    unused: ClassVar[str]  # matches the checkpoint's names that we have no use for

    @abc.abstractmethod
    def __call__(self, images: jax.Array, groups: int | None) -> Features:
        """Takes standardised images. `Segmenter` explains `groups`."""

    @property
    @abc.abstractmethod
    def stride(self) -> int:
        """The side of a cell, in pixels."""

    @property
    @abc.abstractmethod
    def depth(self) -> int:
        """Of `Features.last`."""

    @property
    @abc.abstractmethod
    def level_weights(self) -> tuple[float, ...]:
        """For each channel of `Features.levels`, how much a head should lean on it."""

    @abc.abstractmethod
    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """Whether fine-tuning leaves the parameter at `path` as it is."""

    def side_for(self, side: int) -> int:
        """The nearest height or width that it takes."""
        return side


class Head(nn.Module, abc.ABC):
    classes: int
    compute: Compute

    align_corners: ClassVar[bool] = False  # whether the outer cells' centres are the outer pixels

    @abc.abstractmethod
    def __call__(self, features: Features, images: jax.Array) -> Logits:
        """`images` are in [0, 1], at the size that the backbone saw."""
