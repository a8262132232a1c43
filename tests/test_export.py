"""Exported files, run without this package's code, against `predict`."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from trees import save

from tada_jax import Predictor, cli, models
from tada_jax.data import sizes
from tada_jax.ops import resize


def open_jax(file):
    exported = jax.export.deserialize(bytearray(file.read_bytes()))
    assert exported.platforms == ("cpu", "cuda", "tpu")

    def run(image):
        result = exported.call(image)
        names = sorted(result["classes"], key=result["classes"].get)
        return result["labels"], result["confidence"], names

    return run


def open_onnx(file):
    session = pytest.importorskip("onnxruntime").InferenceSession(file)
    names = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    return lambda image: (*session.run(["labels", "confidence"], {"image": image}), names)


@pytest.mark.onnx
@pytest.mark.parametrize(
    ("variant", "settings"),
    [
        ("oracle,resnet_tiny", {"model__head": "plain"}),
        pytest.param(
            "tada_frozen,dinov2_tiny",
            {"model__tile": 70, "data__target_size": "126,84"},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_both_files_agree_with_predict_at_any_size(variant, settings, farm, tmp_path, monkeypatch):
    # With the stem's pooling, as the pretrained ResNets have.
    monkeypatch.setitem(
        models.MODELS, "resnet_tiny", models._resnet("", (1, 1, 1), True, widths=(8, 8, 8))
    )
    settings = {"steps": 40, "checkpoint_every": 40} | settings
    workdir = farm.train(tmp_path / "run", variant, **settings)
    predictor, photo = Predictor.load(workdir), Image.open(farm.root / "new/val/0.png")
    for suffix, opener in {"jax": open_jax, "onnx": open_onnx}.items():
        if suffix == "onnx":
            pytest.importorskip("jax2onnx")
        cli.main(["export", f"--workdir={workdir}", f"--out={tmp_path}/model.{suffix}"])
        run = opener(tmp_path / f"model.{suffix}")
        for size in ((48, 32), (333, 211), (41, 29)):
            image = np.array(photo.resize(size))
            (labels, confidence, names), expected = run(image), predictor.with_confidence(image)
            assert len(np.unique(labels)) > 1
            assert (labels == expected[0]).mean() >= 0.999
            np.testing.assert_allclose(confidence, expected[1], atol=0.02)
            assert names == ["soil", "crop", "weed", "stone"]


@pytest.mark.parametrize("size", [(30, 20), (37, 33), (60, 40), (131, 77)])
def test_the_exported_resizing_is_opencvs(size):
    image = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    errors = np.abs(resize.like_opencv(jnp.asarray(image), size) - sizes.resize_image(image, size))
    assert errors.max() <= 1
    assert errors.mean() < (0.15 if size == (30, 20) else 0.005)  # halving has many ties


@pytest.mark.onnx
def test_an_export_keeps_the_scaling_of_deep_images(farm, tmp_path):
    for file in [*farm.root.glob("new/images/*"), *farm.root.glob("new/val/*")]:
        save(file, farm.read(file)[..., 0] + np.uint16(7700))
    workdir = farm.train(tmp_path / "run", "oracle,resnet_tiny", steps=40, checkpoint_every=40)
    raw = farm.read("new/val/0.png")
    expected = Predictor.load(workdir)(farm.root / "new/val/0.png")
    assert len(np.unique(expected)) > 1
    np.testing.assert_array_equal(Predictor.load(workdir)(raw), expected)
    for suffix, opener in {"jax": open_jax, "onnx": open_onnx}.items():
        if suffix == "onnx":
            pytest.importorskip("jax2onnx")
        cli.main(["export", f"--workdir={workdir}", f"--out={tmp_path}/model.{suffix}"])
        labels = opener(tmp_path / f"model.{suffix}")(np.dstack([raw] * 3).astype(np.float32))[0]
        assert (labels == expected).mean() >= 0.999
