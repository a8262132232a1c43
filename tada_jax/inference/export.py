"""A predictor as one file that runs without this package."""

import functools
import json

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from tada_jax.data import colours
from tada_jax.errors import UserError
from tada_jax.inference.predictor import Predictor
from tada_jax.inference.tiles import logits_of
from tada_jax.models.compute import Compute
from tada_jax.ops import losses, resize


def to_jax(predictor: Predictor) -> bytes:
    def named(image: jax.Array) -> dict[str, object]:
        labels, confidence = _segment(predictor, image)
        # The format has no metadata, but it keeps a result's keys.
        indices = {name: np.uint8(index) for index, name in enumerate(predictor.classes)}
        return {"labels": labels, "confidence": confidence, "classes": indices}

    exported = jax.export.export(jax.jit(named), platforms=("cpu", "cuda", "tpu"))(
        _any_image(predictor)
    )
    return bytes(exported.serialize())


def to_onnx(predictor: Predictor) -> bytes:
    try:
        import jax2onnx
    except (ImportError, AttributeError) as error:  # the second with too new a JAX
        raise UserError("ONNX needs the `onnx` extra: pip install '.[onnx]'") from error
    # Traced beforehand, since the converter replaces jax.numpy with forms that take less.
    traced = jax.make_jaxpr(functools.partial(_segment, predictor))(image := _any_image(predictor))
    graph = jax2onnx.to_onnx(
        jaxpr_as_fun(traced),
        [image],
        model_name="tada",
        opset=21,
        input_names=["image"],
        output_names=["labels", "confidence"],
    )
    graph.metadata_props.add(key="classes", value=json.dumps(predictor.classes))
    return graph.SerializeToString()


def _segment(predictor: Predictor, image: jax.Array) -> tuple[jax.Array, jax.Array]:
    if predictor.reading.range:
        image = colours.scale(image, *predictor.reading.range).astype(np.uint8)
    model = predictor.model.computing(Compute("float32", "export"))
    logits = logits_of(model, predictor.variables, resize.like_opencv(image, predictor.input_size))
    pixels = resize.upsample(logits[None], (image.shape[0], image.shape[1]), model.align_corners)
    labels, confidence = losses.top_class(pixels)
    return labels[0], confidence[0]


def _any_image(predictor: Predictor) -> jax.ShapeDtypeStruct:
    """A network that was trained on more than 8 bits takes the values as its files hold them."""
    dtype = np.float32 if predictor.reading.range else np.uint8
    return jax.ShapeDtypeStruct(jax.export.symbolic_shape("height, width, 3"), dtype)
