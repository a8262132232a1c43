"""Runs that are killed, stopped, damaged or short of disk. `KILLS=20` makes the first test long."""

import dataclasses
import itertools
import os
import random
import resource
import shutil
import signal
import time

import jax.numpy as jnp
import numpy as np
import pytest
from trees import Farm, assert_same_run, finish, logged, start

from tada_jax import Predictor, cli, methods
from tada_jax.methods.supervised import Source
from tada_jax.run.checkpoints import Checkpoints

LONG = {"steps": 60, "log_every": 4, "checkpoint_every": 20, "method__relabel_from": 0}
TADA = "tada,resnet_tiny"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    root = tmp_path_factory.mktemp("unbroken")
    farm = Farm(root / "farm")
    return farm, farm.train(root / "run", TADA, **LONG)


def wait_for(process, condition):
    while process.poll() is None and not condition():
        time.sleep(0.002)


@pytest.mark.slow
def test_killed_at_any_moment_it_ends_as_an_unbroken_run(farm, tmp_path):
    for folder, index in itertools.product(("images", "labels"), range(4, 400)):
        shutil.copy(
            farm.root / f"old/{folder}/{index % 4}.png", farm.root / f"old/{folder}/{index}.png"
        )
    settings = {"steps": 12, "checkpoint_every": 4, "data__labelled": 2, "method__rounds": 2}
    settings |= {"method__region": False}
    variant, run, cache = "dual_mixing,resnet_tiny", tmp_path / "run", tmp_path / "cache"
    whole = farm.train(tmp_path / "whole", variant, **settings)
    arguments = farm.arguments(run, variant, data__cache=cache, **settings)

    # What to wait for, and the longest random delay after it.
    moments = {
        "building the cache": (lambda: set(cache.glob("*0.npy")), 0.02),
        "saving": (lambda: set(run.glob("stages/*/checkpoints/*-tmp/*")), 0.03),
        "between stages": (lambda: set(run.glob("stages/*/checkpoints/12")), 0.1),
        "labelling": (lambda: set(run.glob("pseudo_labels/*.part")), 0.05),
        "anywhere": (lambda: set(run.glob("stages/*/tensorboard/*")), 3),
    }
    rng, kills = random.Random(0), 0
    while kills < int(os.environ.get("KILLS", 4)):
        shutil.rmtree(run, ignore_errors=True)
        shutil.rmtree(cache, ignore_errors=True)
        for name, (files, delay) in moments.items():
            before, process = files(), start(arguments)
            wait_for(process, lambda files=files, before=before: files() - before)
            time.sleep(rng.uniform(0, delay))
            process.kill()
            output, _ = process.communicate()
            assert process.returncode in (0, -signal.SIGKILL), output
            kills += process.returncode != 0
            print(name, process.returncode)
        cli.main(arguments)
        assert_same_run(run, whole)


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_signal_saves_the_step_and_exits(unbroken, tmp_path, number):
    farm, whole = unbroken
    settings = LONG | {"checkpoint_every": 1000, "log_every": 1}
    process = start(farm.arguments(tmp_path, TADA, **settings))
    wait_for(process, lambda: (file := tmp_path / "metrics.jsonl").exists() and file.stat().st_size)
    process.send_signal(number)
    output = finish(process, 128 + number)
    step = Predictor.load(tmp_path).step
    assert f"Saved step {step}." in output
    assert logged(tmp_path)[-1]["step"] == step < 60
    farm.train(tmp_path, TADA, **settings)
    assert [row["step"] for row in logged(tmp_path)] == list(range(1, 61))
    assert_same_run(tmp_path, whole, logs=False)


def test_a_signal_during_the_last_save_is_not_lost(farm, tmp_path, monkeypatch):
    save = Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda *a: signal.raise_signal(15) or save(*a))
    with pytest.raises(SystemExit, match="143"):
        farm.train(tmp_path, "iast,resnet_tiny")
    assert os.listdir(tmp_path / "stages") == ["source"]
    assert Predictor.load(tmp_path, stage="source").step == 2


def largest(folder):
    return max((f for f in folder.rglob("*") if f.is_file()), key=lambda f: f.stat().st_size)


def flip_a_bit(folder):
    content = np.fromfile(file := largest(folder / "student"), np.uint8)
    content[len(content) // 2] ^= 1
    content.tofile(file)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda folder: os.truncate(largest(folder / "student"), 100),
        lambda folder: shutil.rmtree(folder / "student"),
    ],
)
def test_a_damaged_checkpoint_is_kept_and_the_one_before_is_used(
    unbroken, tmp_path, capsys, damage
):
    farm, whole = unbroken
    run = shutil.copytree(whole, tmp_path / "run")
    damage(run / "checkpoints/60")
    files = len(list(run.glob("checkpoints/60/**/*")))
    assert Predictor.load(run).step == 40
    assert "checkpoints/60 is damaged" in capsys.readouterr().err
    farm.train(run, TADA, **LONG)
    assert "checkpoints/60 is damaged" in capsys.readouterr().err
    assert len(list(run.glob("checkpoints/damaged-60-0/**/*"))) == files
    assert_same_run(run, whole)

    for step in ("40", "60"):
        damage(run / "checkpoints" / step)
    with pytest.raises(SystemExit, match="no whole checkpoint"):
        farm.train(run, TADA, **LONG)
    assert sorted(os.listdir(run / "checkpoints")) == ["40", "60", "damaged-60-0"]


@pytest.mark.slow
def test_a_full_disk_is_a_clear_error_and_the_last_checkpoint_stays_whole(unbroken, tmp_path):
    farm, whole = unbroken
    run = shutil.copytree(whole, tmp_path / "run")
    shutil.rmtree(run / "checkpoints/60")
    process = start(farm.arguments(run, TADA, **LONG))
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    assert "Is the disk full?" in finish(process, 1)
    assert Checkpoints(run / "checkpoints").steps == [40]
    assert_same_run(farm.train(run, TADA, **LONG), whole)


@dataclasses.dataclass(frozen=True)
class Spoiled(Source):
    """Its loss is infinite in the seventh of ten steps."""

    extra: float = 0.0

    def at(self, progress):
        return dataclasses.replace(self, extra=np.inf if progress == 0.6 else 0.0)

    def loss(self, networks, batch, key):
        result = super().loss(networks, batch, key)
        return result._replace(terms=result.terms | {"extra": jnp.float32(self.extra)})


def test_a_loss_that_is_not_finite_is_named_and_replaces_no_checkpoint(farm, tmp_path, monkeypatch):
    monkeypatch.setitem(methods.METHODS, "source", Spoiled)
    settings = {"steps": 10, "log_every": 100, "checkpoint_every": 4, "keep_checkpoints": 1}
    with pytest.raises(SystemExit, match=r"extra, loss stopped being finite at step 7\."):
        farm.train(tmp_path / "run", "source,resnet_tiny", **settings)
    assert Predictor.load(tmp_path / "run").step == 4


def test_weights_that_are_not_finite_are_not_saved(farm, tmp_path):
    with pytest.raises(SystemExit, match="weights stopped being finite by step 1"):
        farm.train(tmp_path, "source,resnet_tiny", steps=1, optimizer__head_rate=1e39)
    assert not any(tmp_path.glob("checkpoints/*"))


def test_resuming_keeps_as_many_checkpoints_as_before(farm, tmp_path):
    farm.train(tmp_path, "source,resnet_tiny", checkpoint_every=1, keep_checkpoints=3)
    shutil.rmtree(tmp_path / "checkpoints/4")
    farm.train(tmp_path, "source,resnet_tiny")
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["2", "3", "4"]
