"""Networks and whole steps against PyTorch. These need the `torch` extra and the hub."""

import argparse
import re

import jax
import numpy as np
import pytest
import twins
from flax.traverse_util import flatten_dict

from benchmarks.step import prepare, workload
from tada_jax import methods, models
from tada_jax.models import weights
from tada_jax.models.backbones.resnet import ResNet
from tada_jax.models.compute import Compute
from tada_jax.models.heads.aspp import Aspp
from tada_jax.models.segmenter import IMAGENET_DEVIATION, IMAGENET_MEAN, Segmenter
from tada_jax.sampling.batches import Crops
from tada_jax.taxonomy import PADDING
from tada_jax.training import optimizer, state, step

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

GPU = Compute(platform="gpu")


def pretrained(name):
    repository = models.find(name).weights
    tensors = weights.read(repository)
    model = models.build_network(name, 3, Compute())
    return model, weights.initial_variables(model, repository, 0), tensors


def assert_close(actual, expected, tolerance, name=""):
    error = np.linalg.norm(np.asarray(actual) - expected)
    assert error <= tolerance * np.linalg.norm(expected) + 1e-7, name


def images_of(*shape):
    images = np.random.default_rng(0).random((*shape, 3), np.float32)
    scaled = (images - np.float32(IMAGENET_MEAN)) / np.float32(IMAGENET_DEVIATION)
    return images, torch.tensor(scaled).permute(0, 3, 1, 2)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_pretrained_resnet_matches_transformers_once_dilated(name):
    model, variables, tensors = pretrained(name)
    shape = model.backbone
    original = transformers.ResNetModel(
        transformers.ResNetConfig(
            depths=list(shape.blocks),
            layer_type="bottleneck" if shape.bottleneck else "basic",
            hidden_sizes=[width * (4 if shape.bottleneck else 1) for width in shape.widths],
        )
    ).eval()

    def timm_name(key):
        parts = {"convolution": ("conv", "0"), "normalization": ("bn", "1")}
        *_, part, leaf = key.split(".")
        if not (at := re.search(r"stages\.(\d)\.layers\.(\d+)\.(?:layer\.(\d)|shortcut)", key)):
            return f"{parts[part][0]}1.{leaf}"
        layer = f"{parts[part][0]}{int(at[3]) + 1}" if at[3] else f"downsample.{parts[part][1]}"
        return f"layer{int(at[1]) + 1}.{at[2]}.{layer}.{leaf}"

    original.load_state_dict(
        {k: torch.tensor(tensors[timm_name(k)]) for k in original.state_dict()}
    )
    for stage, rate in zip(original.encoder.stages[2:], (2, 4)):
        for conv in (m for m in stage.modules() if isinstance(m, torch.nn.Conv2d)):
            conv.stride = (1, 1)
            if conv.kernel_size == (3, 3):
                conv.dilation = conv.padding = (rate, rate)
    images, scaled = images_of(1, 45, 64)
    expected = original(scaled).last_hidden_state.detach().permute(0, 2, 3, 1).numpy()
    assert_close(jax.jit(model.apply)(variables, images).features, expected, 1e-4)


@pytest.mark.parametrize("shape", [(70, 98), (14, 560), (280, 308)])
def test_pretrained_dinov2_matches_transformers(shape):
    model, variables, _ = pretrained("dinov2_small")
    original = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small")
    images, scaled = images_of(1, *shape)
    blocks = original(scaled, output_hidden_states=True).hidden_states
    levels = [original.layernorm(blocks[index])[0, 1:] for index in (3, 6, 9, 12)]
    unit = torch.nn.functional.normalize(levels[-1])
    levels.append(torch.softmax(unit @ unit.T / 0.1, 1) @ levels[-1])
    found = jax.jit(lambda v, x: model.bind(v).levels(x))(variables, images)
    for ours, theirs in zip(np.split(np.asarray(found), 5, -1), levels, strict=True):
        assert_close(ours.reshape(theirs.shape), theirs.detach().numpy(), 1e-4)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        (
            "tada",
            Segmenter(ResNet(GPU, (1, 1, 2, 1), True, (8, 8, 8, 8)), Aspp(5, GPU, (1, 3))),
        ),
        ("tada_plus", models.build_network("dinov2_tiny", 5, Compute(remat=True))),
    ],
)
def test_a_whole_step_agrees_with_pytorch(name, model):
    """Eq. 9 and its gradient. The "gpu" form of the layers runs on a CPU too."""
    from benchmarks.torch_step import FineTuner

    torch.manual_seed(0)
    taxonomy, batch = workload(5, 2, 52)
    batch["target"].labels[:, -6:] = batch["source"].labels[:, :, -6:] = PADDING
    trainer = FineTuner(model, taxonomy, name, "float32", "cpu")
    for parameter in trainer.teacher.head.parameters():  # another network, and sure of some pixels
        parameter.mul_(8 * torch.rand_like(parameter))

    method = methods.build_method(taxonomy, True, name).at(1.0)
    extras = {"projection": twins.projection(trainer.extra.state_dict())} if name == "tada" else {}
    descent = optimizer.build_optimizer(10, "sgd", 1, 1, 0, 0, 1)
    start, teacher = (
        state.create_state(model, twins.ours(model, network.state_dict()), descent, 0, extras)
        for network in (trainer.student, trainer.teacher)
    )
    key = jax.random.key(1)
    gradients, (result, statistics) = jax.jit(step.gradients, static_argnums=(0, 1))(
        model, method, start._replace(teacher=teacher.student), batch, key
    )

    keys = [*jax.random.split(key, 4)]
    keys.append(jax.random.fold_in(keys[0], 1))
    loss = trainer.loss(
        {stream: Crops(*map(torch.tensor, crops)) for stream, crops in batch.items()},
        lambda index, *shape: torch.tensor(np.array(jax.random.uniform(keys[index], shape))),
    )
    loss.backward()
    assert 0 < result.measures["confident_share"] < 1
    assert sum(result.terms.values()) == pytest.approx(loss.item(), rel=1e-4)

    def gradients_of(module):
        return module.state_dict() | {
            k: p.grad for k, p in module.named_parameters() if p.grad is not None
        }

    twin = twins.ours(model, gradients_of(trainer.student))
    expected = twin["params"] | {k: twins.projection(gradients_of(trainer.extra)) for k in extras}
    for found, wanted in ((gradients, expected), (statistics, twin.get("statistics", {}))):
        wanted = flatten_dict(wanted)
        errors = [
            np.linalg.norm(value - wanted[path]) / (np.linalg.norm(wanted[path]) + 1e-4)
            for path, value in flatten_dict(found).items()
        ]
        # A ReLU whose input rounds to either side of zero moves the few layers before it by 1%.
        assert max(errors, default=0) < 0.03
        assert sum(error > 2e-3 for error in errors) <= 3


def randint(key, shape, _, high):
    """From uniform numbers, as the peer draws it."""
    return (jax.random.uniform(key, shape) * high).astype(int)


def test_the_default_recipes_step_agrees_with_pytorch(monkeypatch):
    from benchmarks.torch_frozen import FrozenTrainer

    options = {"model": "dinov2_tiny", "method": "tada_frozen", "frozen_share": 0}
    options = argparse.Namespace(**options, classes=5, batch=3, crop=56)
    model, taxonomy, batch = prepare(options, Compute())
    torch.manual_seed(0)
    trainer = FrozenTrainer(320, taxonomy, "float32", "cpu")
    trainer.teacher.cells.weight.mul_(8)  # another network, and sure of some cells
    variables, descent = (
        weights.initial_variables(model),
        optimizer.build_optimizer(9, "sgd", 1, 1, 0, 0, 1),
    )
    student, teacher = (
        {"head": twins.pixel_decoder(own.state_dict())}
        for own in (trainer.student, trainer.teacher)
    )
    start = state.create_state(model, variables, descent)._replace(student=student, teacher=teacher)
    monkeypatch.setattr(jax.random, "randint", randint)
    method, key = methods.build_method(taxonomy, True, "tada_frozen").at(1.0), jax.random.key(1)
    found, (result, _) = jax.jit(step.gradients, static_argnums=(0, 1))(
        model, method, start, batch, key
    )

    split, (labelled, target), keys = jax.random.split, jax.random.split(key), []
    for noise, pixel in (split(jax.random.fold_in(labelled, index)) for index in range(2)):
        keys += [split(noise)[0], *split(split(noise)[1]), pixel]
    keys += [target, *split(target), target]

    def uniform(index, *shape):
        return torch.tensor(np.array(jax.random.uniform(keys[index], shape)))

    loss = trainer.loss({k: type(c)(*map(torch.tensor, c)) for k, c in batch.items()}, uniform)
    loss.backward()
    assert 0 < result.measures["confident_share"] < 1
    assert sum(result.terms.values()) == pytest.approx(loss.item(), rel=1e-4)
    wanted = twins.pixel_decoder({k: p.grad for k, p in trainer.student.named_parameters()})
    for name, value in found["head"].items():
        assert_close(value, wanted[name], 3e-3, name)
