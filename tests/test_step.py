"""The step, the optimisers and the models, without PyTorch."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy
from jax._src.cudnn import fused_attention_stablehlo

from benchmarks.step import workload
from tada_jax import methods, models, recipes
from tada_jax.errors import UserError
from tada_jax.models import weights
from tada_jax.models.compute import Compute
from tada_jax.taxonomy import PADDING, UNLABELLED
from tada_jax.training import optimizer, state, step


def prepare(variant, model_name="resnet_tiny", classes=5, crop=32, compute=None, **options):
    taxonomy, batch = workload(classes, 2, crop)
    model = models.build_network(model_name, classes, compute or Compute(), **options)
    name, settings = recipes.variants()[variant]
    method = methods.build_method(taxonomy, True, name, **settings)
    descent = optimizer.build_optimizer(10, "sgd", 0.1, 1.0, 5e-4, 0.0, 0.9)
    variables = weights.initial_variables(model, "", 0)
    start = state.create_state(model, variables, descent, 0, method.init(model, 0))
    batch = {stream: batch.get(stream, batch["source"]) for stream in method.streams}
    return step.compile_step(model, descent, 0.75), method, start, batch


@pytest.mark.parametrize(
    "variant", [name for name, (method, _) in recipes.variants().items() if method == "tada"]
)
def test_each_variant_has_the_terms_that_its_name_says(variant):
    train_step, method, start, batch = prepare(variant)
    _, report = train_step.eval_shape(method.at(0.9), start, batch)
    assert method.bilateral == (not variant.startswith("dacs"))
    assert method.randomise == ("lr" in variant or "tada" in variant)
    assert ("contrast" in report.scalars) == variant.endswith(("ct", "tada", "all_shots"))


def test_eq9_switches_from_lr_to_rl_at_t():
    _, method, _, _ = prepare("tada")
    before, after = method.at(129_999 / 250_000), method.at(130_000 / 250_000)
    assert (before.relabelling, after.relabelling) == (False, True)
    assert (method.at(0), method.at(0.999)) == (before, after)


def test_the_teacher_averages_the_students_and_frozen_blocks_stay():
    train_step, method, current, batch = prepare("source", "dinov2_tiny", frozen_share=0.5)
    frozen, expected = jax.tree.map(np.copy, current.frozen), 0
    assert set(current.student["backbone"]) == {"block_1", "norm"}
    for t in range(6):
        current, _ = train_step(method, current, batch)
        a = min(1 - 1 / (t + 1), 0.75)
        expected = a * expected + (1 - a) * np.array(current.student["head"]["bias"])
        np.testing.assert_allclose(current.teacher["head"]["bias"], expected, atol=1e-6)
    jax.tree.map(np.testing.assert_array_equal, current.frozen, frozen)


@pytest.mark.parametrize(("variant", "classes"), [("tada", 2), ("tada_plus", 150)])
def test_void_crops_give_a_finite_step(variant, classes):
    train_step, method, current, batch = prepare(variant, classes=classes)
    for void in (UNLABELLED, PADDING):
        empty = {k: c._replace(labels=np.full_like(c.labels, void)) for k, c in batch.items()}
        current, report = train_step(method.at(1.0), current, empty)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((current, report.scalars)))


@pytest.mark.parametrize("name", ["sgd", "adam", "adamw"])
def test_optimisers_follow_their_formulas(name):
    descent = optimizer.build_optimizer(10, name, 0.01, 0.1, 0.05, 0.3, 0.9)
    params = {"backbone": jnp.ones((1, 1)), "head": jnp.ones((1, 1))}
    moments, w, m, v = descent.init(params), np.ones(2), 0, 0
    for t, g in enumerate([0.5, -2.0, 1.0, 3.0, 0.1]):
        updates, moments = descent.update(optax.tree.full_like(params, g), moments, params)
        params = optax.apply_updates(params, updates)
        rate = np.array([0.01, 0.1]) * min((t + 1) / 3, 1) * (1 - t / 10) ** 0.9
        if name == "sgd":
            m = 0.9 * m + g + 0.05 * w
            w = w - rate * m
        else:
            g, decay = (g + 0.05 * w, 0) if name == "adam" else (g, 0.05 * w)
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w = w - rate * (m / (1 - 0.9 ** (t + 1)) / np.sqrt(v / (1 - 0.999 ** (t + 1))) + decay)
    np.testing.assert_allclose(np.ravel(list(params.values())), w, rtol=1e-4)


def lowered(platform, *arguments):
    compute = Compute("bfloat16", "gpu" if platform == "cuda" else platform)
    train_step, method, start, batch = prepare(*arguments, compute)
    traced = train_step.trace(method.at(1.0), start, batch)
    return start, traced.lower(lowering_platforms=(platform,)).as_text()


def test_the_papers_full_setting_lowers_for_cuda_and_its_step_for_tpu():
    start, program = lowered("cuda", "tada", "resnet101", 19, 512)
    sizes = [leaf.size for leaf in jax.tree.leaves((start.student, start.frozen))]
    assert sum(sizes) == pytest.approx(43.9e6, rel=0.002)
    assert "stablehlo.convolution" in program
    assert "stablehlo.convolution" in lowered("tpu", "tada", "resnet_tiny", 5, 32)[1]


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_attention_lowers_to_cudnn_on_a_gpu_only(platform, monkeypatch):
    """JAX asks which cuDNN is installed, and then checks the shapes against what that takes."""
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91000)
    _, program = lowered(platform, "source", "dinov2_tiny", 5, 56)
    kernels = ["__cudnn$fmhaSoftmax" in program, "__cudnn$fmhaSoftmaxBackward" in program]
    assert kernels == [platform == "cuda"] * 2


@pytest.mark.parametrize("name", ["resnet_tiny", "dinov2_tiny"])
def test_bfloat16_is_close_to_float32_at_any_size(name):
    images = np.random.default_rng(0).random((2, 37, 50, 3), np.float32)
    variables = weights.initial_variables(models.build_network(name, 3, Compute()), "", 0)
    exact, rounded = (
        jax.jit(models.build_network(name, 3, Compute(dtype)).apply)(variables, images).logits
        for dtype in ("float32", "bfloat16")
    )
    assert rounded.dtype == np.float32
    assert 0 < np.linalg.norm(exact - rounded) < 0.03 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"conv1.weight": (16, 3, 7, 7)}, "Missing: conv1.bias"),
        ({"conv1.weight": (64, 3, 7, 7)}, "Without a place in it: conv1.weight"),
        ({"layer9.0.conv1.weight": (1, 1, 1, 1)}, "Without a place in it: layer9"),
        (None, "takes a .safetensors file"),
    ],
)
def test_weights_that_do_not_fit_are_an_error(tmp_path, tensors, message):
    file = tmp_path / "model.safetensors"
    file.write_text("a pickle, say")
    if tensors:
        safetensors.numpy.save_file({k: np.ones(shape) for k, shape in tensors.items()}, file)
    with pytest.raises(UserError, match=message):
        weights.initial_variables(
            models.build_network("resnet_tiny", 2, Compute()), str(tmp_path), 0
        )


@pytest.mark.parametrize(("variant", "blended"), [("joint", False), ("source", True)])
def test_with_labelled_images_the_running_statistics_are_the_targets(variant, blended):
    train_step, method, start, batch = prepare(variant)
    darker = batch | {"source": batch["source"]._replace(images=batch["source"].images // 4)}
    means = [
        train_step(method, jax.tree.map(np.copy, start), own)[0].statistics["backbone"]["conv1"][
            "mean"
        ]
        for own in (batch, darker)
    ]
    assert means[0].any()
    assert np.array_equal(*means) != blended
