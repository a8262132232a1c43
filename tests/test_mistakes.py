"""A user's mistake gives a short message with the fix, and a status that is not zero."""

import os
import resource
import subprocess
import sys

import pytest
from trees import PROGRAM, finish, start

from tada_jax import UserError, cli
from tada_jax.models import weights
from tada_jax.run import devices

TRAIN = "train --workdir={tmp}/run --config.task={task} --config=custom"
PREDICT = "predict --workdir={run} --out={tmp}/out --images={farm}/new/val"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{TRAIN} --config.setps=1", "Did you mean 'steps'"),
        (f"{TRAIN} --config.steps=many", "whole number"),
        (f"{TRAIN} --config.data.crop=0", "data.crop must be"),
        (f"{TRAIN} --config.task=nowhere.yaml", "neither a file nor a built-in name"),
        (f"{TRAIN} --config.data_root={{tmp}}/nowhere", "There is no folder"),
        (f"{TRAIN} --config.optimizer.name=adamww", "Did you mean 'adamw'"),
        (f"{TRAIN} --config.model.weights=w.safetensors", "takes a .safetensors file"),
        (f"{TRAIN} --config.model.weights=me/my--model", "cannot download"),
        (f"{TRAIN} --config=C:/x.py", "'C:/x.py' is neither a file"),
        (f"{TRAIN} --config.model.head=plain", "tada_frozen needs"),
        (f"{TRAIN} --config.data.target_range=9,1", "value of black"),
        (f"{TRAIN} --workdir={{task}}", "cannot write to"),
        (f"{TRAIN}:dual_mixng", "Did you mean 'dual_mixing'"),
        (f"{TRAIN}:mme", "--config.data.labelled=N"),
        (f"{TRAIN}:dual_mixing --config.method.rounds=0", "method.rounds must be 1 or more"),
        (f"{TRAIN}:dual_region --config.method.region=false", "cannot both be false"),
        (f"{TRAIN} --config={{task}}", "is a task file"),
        ("evaluate --workdir={run} --config.data.target_size=auto", "takes a size"),
        ("export --workdir={run} --out={tmp}/a.jax --shape=nan,1", "a width and a height"),
        ("evaluate --workdir={tmp}", "holds no run"),
        ("evaluate --workdir={run} --split=trian", "Did you mean 'train'"),
        ("evaluate --workdir={run} --config.steps=3", "cannot change steps"),
        (f"{PREDICT}/nowhere", "there is no"),
        (f"{PREDICT}/*.jpg", "there is no"),
        (f"{PREDICT}/../../*.yaml", "has no picture"),
        (f"{PREDICT} --step=7", "has no step 7, only 100, 150"),
        (f"{PREDICT} --stage=first", "This method has only one"),
        (f"{PREDICT} --scales=100", "scales must lie between"),
        (f"{PREDICT} --window=-1", "16 pixels or more"),
        ("report --workdir={run} --out={tmp}/a.md", "must end in .html"),
        ("export --workdir={run} --out={tmp}/a.pt", "must end in .onnx"),
    ],
)
def test_the_message_names_the_fix(trained, tmp_path, command, message):
    farm, run = trained
    places = {"tmp": tmp_path, "task": farm.file, "farm": farm.root, "run": run}
    with pytest.raises(SystemExit, match=f"(?s)^error: .*{message}") as error:
        cli.main([word.format(**places) for word in command.split()])
    assert len(str(error.value)) < 800


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("c.stpes = 5; return c", "Did you mean 'steps'"),
        ("c.data.crop = 'big'; return c", "whole number"),
        ("c.steps = five", "line 4: NameError"),
        ("c.steps = (", "SyntaxError"),
        ("c.steps = 5", "must return a config"),
    ],
)
def test_a_mistake_in_a_config_file(tmp_path, body, message):
    start = "import tada_jax\ndef get_config():\n c = tada_jax.load_config('demo')\n "
    (tmp_path / "mine.py").write_text(start + body)
    with pytest.raises(SystemExit, match=message):
        cli.main(["train", f"--config={tmp_path}/mine.py", f"--workdir={tmp_path}/run"])


@pytest.mark.slow
def test_no_network_for_the_weights(farm, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    output = finish(
        start(farm.arguments(tmp_path / "run", "tada_frozen,dinov2_small"), **offline), 1
    )
    assert "pass --config.model.weights=PATH" in output


@pytest.mark.slow
def test_out_of_memory(farm, tmp_path):
    """The attention of these crops alone would take 29 GB."""
    settings = {"steps": 1, "batch": 8, "data__crop": 2048}
    process = start(farm.arguments(tmp_path / "run", "source,dinov2_tiny", **settings))
    resource.prlimit(process.pid, resource.RLIMIT_AS, (16 * 10**9,) * 2)
    assert "error: out of memory. In training, try" in finish(process, 1)


def test_a_gpu_that_jax_cannot_use_is_warned_of(tmp_path, monkeypatch, capsys):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA L4'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    devices.announce("float32")
    assert capsys.readouterr() == ("Running on 1 x cpu in float32\n", "")
    monkeypatch.delenv("JAX_PLATFORMS")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    devices.announce()
    assert 'pip install "jax[cuda13]"' in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], "predict", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--overlay" in done.stdout
    assert imported & {"tada_jax.cli", "jax", "numpy", "ml_collections"} == {"tada_jax.cli"}


def test_a_dropped_download(monkeypatch):
    def drop(*_):
        raise type("RemoteProtocolError", (Exception,), {})("peer closed connection")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", drop)
    with pytest.raises(UserError, match=r"cannot download .*RemoteProtocolError"):
        weights.read("some/model")
