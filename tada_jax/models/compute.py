"""The precision and the device that a network computes in and on."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, Self

import jax

from tada_jax.bounds import AUTO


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

    @classmethod
    def here(cls, dtype: str = AUTO, remat: bool = False) -> Self:
        """For this machine's first device, by default in bfloat16 if that is fast there."""
        device = jax.local_devices()[0]
        if dtype == AUTO:
            dtype = "bfloat16" if has_fast_bfloat16(device) else "float32"
        return cls(dtype, device.platform, remat)

    @property
    def compiler_options(self) -> dict[str, bool | int | str]:
        if self.platform == "cpu" and jax.__version_info__ < (0, 13):  # the options may not last
            return {
                # XLA's CPU backend can hand operations to the YNNPACK library. Only its matrix
                # products are faster than XLA's own code.
                "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
                "xla_cpu_prefer_vector_width": 512 if "avx512f" in _processor() else 256,
            }
        if self.platform != "gpu":
            return {}
        return {
            # cuBLAS suits these shapes, and trying Triton's kernels on each takes minutes.
            "xla_gpu_enable_triton_gemm": False,
            # Merging products of one input costs more in slicing than it saves.
            "xla_gpu_dot_merger_threshold_mb": 0,
        }


def has_fast_bfloat16(device: Any) -> bool:
    if device.platform == "gpu":  # NVIDIA's since Ampere; AMD's capability is not a number
        capability = str(device.compute_capability).split(".")[0]
        return capability.isdecimal() and int(capability) >= 8
    if device.platform == "cpu":  # before 0.12, XLA's CPU products do not use these instructions
        return jax.__version_info__ >= (0, 12) and "avx512_bf16" in _processor()
    return device.platform == "tpu"


@functools.cache
def _processor() -> str:
    """What Linux says of the CPU, which includes the sets of instructions that it has."""
    listing = Path("/proc/cpuinfo")
    return listing.read_text() if listing.is_file() else ""
