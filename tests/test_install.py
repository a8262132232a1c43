"""Installed away from the checkout, with the newest dependencies that resolve.

`INSTALLS=all` tries each form on each Python, and runs the demo whole.
"""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from trees import ROOT, save

uv = pytest.importorskip("uv")
ALL = os.environ.get("INSTALLS") == "all"
CASES = [("wheel", "3.15"), ("git", "3.14")] + [("wheel", "3.14"), ("git", "3.15")] * ALL
AGREES = """
import numpy as np, onnxruntime
from PIL import Image
image, mask = (np.array(Image.open(name)) for name in ("photo.jpg", "masks/photo.png"))
labels, _ = onnxruntime.InferenceSession("model.onnx").run(None, {"image": image})
assert (labels == mask).mean() > 0.99
"""


@pytest.mark.slow
@pytest.mark.parametrize(("form", "python"), CASES)
def test_it_runs_the_demo_predicts_and_exports(form, python, tmp_path):
    env = os.environ | {
        "PYENV_VERSION": python,
        "UV_SYSTEM_CERTS": "1",
        "UV_PYTHON_DOWNLOADS": "never",
    }
    env["XLA_FLAGS"] = "" if ALL else "--xla_backend_optimization_level=0"
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # uv leaves compiling to the first import

    def run(*command, folder=tmp_path):
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    if subprocess.call(
        [uv.find_uv_bin(), "venv", "-p", python, tmp_path / "env"], env=env, cwd=tmp_path
    ):
        pytest.skip(f"needs Python {python}")
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "__pycache__")
    )
    if form == "wheel":
        run(uv.find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path, source)
        (package,) = (wheel.as_uri() for wheel in tmp_path.glob("*.whl"))
    else:
        run("git", "init", folder=source)
        run("git", "add", ".", folder=source)
        run(
            "git",
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@example.org",
            "commit",
            "-m",
            "a",
            folder=source,
        )
        package = f"git+{source.as_uri()}"
    onnx = python == "3.14"  # onnxruntime has no build for 3.15
    name = "tada-jax[onnx]" if onnx else "tada-jax"
    run(uv.find_uv_bin(), "pip", "install", "-p", "env/bin/python", f"{name} @ {package}")
    shutil.rmtree(source)

    save(
        tmp_path / "photo.jpg",
        np.random.default_rng(0).integers(256, size=(64, 128, 3), dtype="u1"),
    )
    run(
        "env/bin/tada", "train", "--config=demo", "--workdir=run", *["--config.steps=2"] * (not ALL)
    )
    run("env/bin/tada", "predict", "--workdir=run", "--images=photo.jpg", "--out=masks")
    run("env/bin/tada", "export", "--workdir=run", f"--out=model.{'onnx' if onnx else 'jax'}")
    if onnx:
        run("env/bin/python", "-c", AGREES)
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["miou"] > 70 if ALL else results["step"] == 2
    assert Image.open(tmp_path / "masks/photo.png").size == (128, 64)
    assert any(tmp_path.glob("env/lib/*/site-packages/tada_jax/report/page.html"))
