"""`tada export`."""

import dataclasses
from pathlib import Path

from tada_jax.console import log
from tada_jax.data import sizes
from tada_jax.data.colours import Reading
from tada_jax.errors import UserError
from tada_jax.inference.export import to_jax, to_onnx
from tada_jax.inference.predictor import Predictor
from tada_jax.outputs import Outputs
from tada_jax.run.workdir import Workdir


def export(
    workdir: str | Path,
    out: str | Path,
    shape: tuple[float, ...] = (),
    teacher: bool = False,
    step: int | None = None,
    stage: str = "",
) -> None:
    """Writes NAME.onnx, or NAME.jax for `jax.export`, from an RGB image of any size to its labels.

    The network inside has one input size: that for images of about `shape`, a width and a height,
    or by default the training size.
    """
    out, writers = Path(out).expanduser(), {".onnx": to_onnx, ".jax": to_jax}
    if out.suffix.lower() not in writers:
        raise UserError(f"--out must end in .onnx, or in .jax for jax.export, unlike {out}.")
    if shape and not (len(shape) == 2 and all(1 <= side <= sizes.MAX_PIXELS for side in shape)):
        raise UserError("--shape takes a width and a height, as in 1080,1920.")
    outputs = Outputs([out])
    predictor = Predictor.load(workdir, teacher=teacher, step=step, stage=stage)
    if Workdir(workdir).format == 1:  # its exports take uint8, whatever it was trained on
        predictor = dataclasses.replace(predictor, reading=Reading())
    if len(predictor.members) > 1:
        raise UserError("an export holds one network. Name one stage.")
    size = sizes.fit((shape[0], shape[1]), predictor.input_size) if shape else predictor.input_size
    content = writers[out.suffix.lower()](dataclasses.replace(predictor, input_size=size))
    outputs.write(out, content)
    log.info(
        f"Wrote {out}, which scales images to {size[0]}x{size[1]}: {len(content) / 1e6:.1f} MB"
    )
