"""A network's first weights: pretrained ones from safetensors files, and random ones."""

import hashlib
import os
import re
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from tada_jax.console import log
from tada_jax.errors import UserError, some
from tada_jax.models.initialisers import Declarations
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables

FILE_NAME = "model.safetensors"
SOME_IMAGE = jax.ShapeDtypeStruct((1, 56, 56, 3), np.float32)


def initial_variables(model: Segmenter, weights: str = "", seed: int = 0) -> Variables:
    """Random variables, with the backbone's `read` from `weights` unless that is empty."""
    declared = Declarations(model, SOME_IMAGE)
    given = convert(model, read(weights), declared.shapes, weights) if weights else {}
    return declared.initialise(seed, given)


def adopt(model: Segmenter, other: Variables, head: bool, seed: int, origin: str) -> Variables:
    """Variables with the backbone of `other`'s and, if `head` and it fits, with its head too."""
    declared, flat = Declarations(model, SOME_IMAGE), flatten_dict(jax.device_get(other))

    def part(name: str, shapes: dict[tuple, tuple]) -> dict[tuple, tuple]:
        return {path: shape for path, shape in shapes.items() if path[1] == name}

    shapes, theirs = declared.shapes, {path: leaf.shape for path, leaf in flat.items()}
    fitting = {name for name in ("backbone", "head") if part(name, shapes) == part(name, theirs)}
    if "backbone" not in fitting:
        raise UserError(f"the run {origin} trained another network. Use its model as the variant.")
    taken = fitting if head else {"backbone"}
    log.info(f"Starting from the {' and '.join(sorted(taken))} of {origin}")
    return declared.initialise(
        seed, {path: leaf for path, leaf in flat.items() if path[1] in taken}
    )


def blank_variables(model: Segmenter) -> Variables:
    """Zeros, for a checkpoint to replace."""
    shapes = Declarations(model, SOME_IMAGE).shapes
    zeros = {path: np.zeros(shape, np.float32) for path, shape in shapes.items()}
    return {"statistics": {}} | unflatten_dict(zeros)


def read(weights: str) -> dict[str, np.ndarray]:
    """Reads a safetensors file, a folder that holds one, or a Hugging Face repository."""
    path = Path(weights).expanduser()
    if path.is_dir():
        path /= FILE_NAME
    elif not path.exists() and re.fullmatch(r"\w[\w.-]*/[\w.-]+(?<!\.safetensors)", weights):
        path = _download(weights)
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(
            f"cannot read the weights {path}: {error}. model.weights takes a .safetensors file, "
            "a Hugging Face repository, a workdir, or '' for a random start."
        ) from error


def fingerprint(weights: str) -> dict[str, str]:
    """The digest of weights in a local file, by which a run knows them after they have moved."""
    path = Path(weights, FILE_NAME) if os.path.isdir(weights) else Path(weights)
    if not (weights and path.is_file()):
        return {}
    with path.open("rb") as file:
        return {"pretrained weights": hashlib.file_digest(file, "sha256").hexdigest()[:16]}


def _download(repository: str) -> Path:
    import huggingface_hub  # slow to import, and most starts do not need it

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, FILE_NAME)
        found = cached if isinstance(cached, str) else None
        return Path(found or huggingface_hub.hf_hub_download(repository, FILE_NAME))
    except Exception as error:  # the hub's client passes on those of its own libraries
        raise UserError(
            f"cannot download {FILE_NAME} of {repository} from the Hugging Face hub "
            f"({type(error).__name__}). Check the name and the network, or fetch the file "
            "elsewhere and pass --config.model.weights=PATH."
        ) from error


def convert(
    model: Segmenter, tensors: dict[str, np.ndarray], shapes: dict[tuple, tuple], origin: str
) -> dict[tuple, np.ndarray]:
    """Renames and transposes a PyTorch checkpoint. It must fit the backbone exactly."""
    paths = {".".join(path[2:]): path for path in shapes if path[1] == "backbone"}
    converted, misfits = {}, []
    for original, tensor in tensors.items():
        if re.search(model.backbone.unused, original):
            continue
        name = original
        for pattern, replacement in model.backbone.renames:
            name = re.sub(pattern, replacement, name)
        if name.endswith("kernel"):
            tensor = tensor.T
        elif name.endswith("filter"):
            tensor = np.moveaxis(tensor, 1, -1)
        if name in paths and tensor.shape == shapes[paths[name]]:
            converted[paths[name]] = np.ascontiguousarray(tensor, np.float32)
        else:
            misfits.append(original)
    missing = [name for name, path in paths.items() if path not in converted]
    if misfits or missing:
        raise UserError(
            f"the weights {origin} do not fit this model. Without a place in it: "
            f"{some(misfits) or 'none'}. Missing: {some(missing) or 'none'}. "
            "Check that model.name and model.weights agree."
        )
    return converted
