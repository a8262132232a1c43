"""Carries a PyTorch twin's tensors (weights, gradients or statistics) over to our names."""

import jax
import numpy as np

from tada_jax.models import weights
from tada_jax.models.heads.aspp import Aspp
from tada_jax.models.heads.pixels import HIDDEN
from tada_jax.models.initialisers import Declarations

# transformers renames these when it loads a checkpoint.
ON_DISK = {"q_proj": "query", "k_proj": "key", "v_proj": "value", "o_proj": "output"}
DECODER = {"first_norm": "1", "second_norm": "3", "norm": "5"}


def ours(model, tensors):
    """`tensors` has the keys of the twin's state dict."""
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
    prefix = "backbone." if isinstance(model.head, Aspp) else "backbone.model."
    backbone = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
    for loaded, stored in ON_DISK.items():
        backbone = {name.replace(loaded, stored): array for name, array in backbone.items()}
    declared = Declarations(model, jax.ShapeDtypeStruct((1, 28, 28, 3), np.float32))
    variables = declared.initialise(
        0, weights.convert(model, backbone, declared.shapes, "the twin")
    )
    head = {k.removeprefix("head."): v for k, v in arrays.items() if k.startswith("head.")}
    variables["params"]["head"] = (_aspp if isinstance(model.head, Aspp) else _decoder)(model, head)
    return variables


def _aspp(model, head):
    rates = range(len(model.head.rates))
    kernels = np.stack([head[f"{rate}.weight"] for rate in rates]).transpose(2, 0, 3, 4, 1)
    return {
        "classifier": kernels.reshape(model.backbone.depth, -1, model.classes),
        "bias": np.stack([head[f"{rate}.bias"] for rate in rates]),
    }


def _decoder(_, head):
    def enlarger(weight):
        return weight.transpose(0, 2, 3, 1).reshape(len(weight), 4, -1)

    return {
        "first_enlarger": enlarger(head["fine.0.weight"]),
        "second_enlarger": enlarger(head["fine.2.weight"]),
        "filter": head["fine.4.weight"].transpose(0, 2, 3, 1),
        "cell_classifier": head["fine.6.weight"][..., 0, 0].T,
        "bias": head["fine.6.bias"],
        "patch_classifier": head["coarse.weight"][..., 0, 0].T,
    } | {
        name: {"scale": head[f"fine.{index}.weight"], "bias": head[f"fine.{index}.bias"]}
        for name, index in DECODER.items()
    }


def projection(tensors):
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
    return {"scale": arrays["scale"], "bias": arrays["bias"]} | {
        name: {"kernel": arrays[f"{name}.weight"].T, "bias": arrays[f"{name}.bias"]}
        for name in ("hidden", "output")
    }


def pixel_decoder(tensors):
    arrays, head = {name: tensor.detach().numpy() for name, tensor in tensors.items()}, {}
    for theirs, (names, cut) in {
        "cells": (["hidden_kernel", "cell_classifier"], [HIDDEN]),
        "modulation": (["multiplier_kernel", "shift_kernel"], 2),
        "hidden_classifier": (["hidden_classifier"], 1),
        "pixel": (["pixel_kernel"], 1),
        "pixel_classifier": (["pixel_classifier"], 1),
    }.items():
        parts = (np.split(arrays[f"{theirs}.{kind}"], cut) for kind in ("weight", "bias"))
        for name, weight, bias in zip(names, *parts):
            head |= {name: weight.reshape(len(weight), -1).T, f"{name}_bias": bias}
    # PyTorch folds a 2x2 of pixels colour by colour, and we fold it pixel by pixel.
    arrays["first.weight"] = arrays["first.weight"][:, np.arange(12).reshape(3, 4).T.ravel()]
    for name in ("neighbours", "first", "second"):
        head[f"{name}_filter"] = arrays[f"{name}.weight"].transpose(0, 2, 3, 1)
        head[f"{name}_bias"] = arrays[f"{name}.bias"]
    return head
