"""`tada export`."""

import json
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from tada_jax.data import sizes
from tada_jax.errors import UserError
from tada_jax.inference.predictor import Predictor, logits_of
from tada_jax.models.base import Compute
from tada_jax.ops import losses, resize

Segment = Callable[[jax.Array], tuple[jax.Array, jax.Array]]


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
    out, writers = Path(out).expanduser(), {".onnx": _to_onnx, ".jax": _to_jax}
    if out.suffix.lower() not in writers:
        raise UserError(f"--out must end in .onnx, or in .jax for jax.export, unlike {out}.")
    if shape and (len(shape) != 2 or min(shape) <= 0):
        raise UserError("--shape takes a width and a height, as in 1080,1920.")
    predictor = Predictor.load(workdir, teacher=teacher, step=step, stage=stage)
    if len(predictor.members) > 1:
        raise UserError("an export holds one network. Name one stage.")
    size = sizes.fit((shape[0], shape[1]), predictor.input_size) if shape else predictor.input_size
    model = predictor.model.clone(compute=Compute("float32", "export"))

    def segment(image: jax.Array) -> tuple[jax.Array, jax.Array]:
        logits = logits_of(model, predictor.variables, resize.like_opencv(image, size))[None]
        pixels = resize.upsample(logits, (image.shape[0], image.shape[1]), model.align_corners)
        labels, confidence = losses.top_class(pixels)
        return labels[0], confidence[0]

    content = writers[out.suffix.lower()](segment, predictor.classes)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(content)
    print(f"Wrote {out}, which scales images to {size[0]}x{size[1]}: {len(content) / 1e6:.1f} MB")


def _image() -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape("height, width, 3"), np.uint8)


def _to_jax(segment: Segment, classes: tuple[str, ...]) -> bytes:
    def named(image: jax.Array) -> dict[str, object]:
        labels, confidence = segment(image)
        # The format has no metadata, but it keeps a result's keys.
        indices = {name: np.uint8(index) for index, name in enumerate(classes)}
        return {"labels": labels, "confidence": confidence, "classes": indices}

    exported = jax.export.export(jax.jit(named), platforms=("cpu", "cuda", "tpu"))(_image())
    return bytes(exported.serialize())


def _to_onnx(segment: Segment, classes: tuple[str, ...]) -> bytes:
    try:
        import jax2onnx
    except ImportError as error:
        raise UserError("ONNX needs the `onnx` extra: pip install '.[onnx]'") from error
    names = {"input_names": ["image"], "output_names": ["labels", "confidence"]}
    # Traced beforehand, since the converter replaces jax.numpy with forms that take less.
    traced = jaxpr_as_fun(jax.make_jaxpr(segment)(image := _image()))
    graph = jax2onnx.to_onnx(traced, [image], model_name="tada", opset=21, **names)
    graph.metadata_props.add(key="classes", value=json.dumps(classes))
    return graph.SerializeToString()
