"""Several devices and several processes, each as the real program on simulated CPU devices."""

import shutil
import socket
import types

import jax
import numpy as np
import pytest
import trees
from trees import Farm, finish

from tada_jax.inference.predictor import Predictor
from tada_jax.models import compute

VARIANT = "tada,resnet_tiny"
# Adam would blow rounding differences up wherever a gradient is near zero.
SETTINGS = {
    "batch": 4,
    "optimizer__name": "sgd",
    "optimizer__head_rate": 0.02,
    "method__relabel_from": 0,
}


# JAX gives the hosts 300 s to end together. Here they get 3, and scoring takes longer than that.
SLOW_SCORING = """
import functools, sys, time, jax
from tada_jax import cli
from tada_jax.commands.scoring import Scorer
join, score_and_save = jax.distributed.initialize, Scorer.score_and_save
jax.distributed.initialize = functools.partial(join, shutdown_timeout_seconds=3)
Scorer.score_and_save = lambda *arguments: time.sleep(5) or score_and_save(*arguments)
cli.main(sys.argv[1:])
"""


def start(farm, workdir, count, *extra, **settings):
    arguments = farm.arguments(workdir, VARIANT, **(SETTINGS | settings))
    return trees.start([*arguments, *extra], JAX_NUM_CPU_DEVICES=str(count))


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    root = tmp_path_factory.mktemp("devices")
    farm = Farm(root / "farm")
    return farm, farm.train(root / "run", VARIANT, **SETTINGS)


def assert_same_weights(workdir, reference):
    first, second = (Predictor.load(folder) for folder in (workdir, reference))
    assert first.step == second.step == 4
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4), first.variables, second.variables
    )


@pytest.mark.slow
def test_four_devices_then_two_give_what_one_gives(on_one_device, tmp_path):
    farm, reference = on_one_device
    assert "on 4 x" in finish(start(farm, tmp_path, 4))
    assert_same_weights(tmp_path, reference)
    shutil.rmtree(tmp_path / "checkpoints/4")
    assert "on 2 x" in finish(start(farm, tmp_path, 2))
    assert_same_weights(tmp_path, reference)


@pytest.mark.slow
def test_two_processes_give_what_one_gives_however_long_scoring_takes(
    on_one_device, tmp_path, monkeypatch
):
    monkeypatch.setattr(trees, "PROGRAM", [trees.PROGRAM[0], "-c", SLOW_SCORING])
    farm, reference = on_one_device
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    hosts = [
        start(farm, tmp_path, 1, f"--distributed=127.0.0.1:{port},2,{rank}") for rank in (0, 1)
    ]
    try:
        assert ["mIoU" in finish(host) for host in hosts] == [True, False]
    finally:
        hosts[1].kill()
    assert len((tmp_path / "metrics.jsonl").read_text().splitlines()) == 2
    assert_same_weights(tmp_path, reference)


@pytest.mark.slow
def test_a_batch_that_does_not_divide_is_a_clear_error(farm, tmp_path):
    output = finish(start(farm, tmp_path, 4, batch=6), 1)
    assert "a batch of 6 does not divide over 4 devices. Pass --config.batch=8" in output


@pytest.mark.parametrize(("capability", "fast"), [("7.5", False), ("8.0", True), ("12.0", True)])
def test_only_gpus_with_bfloat16_use_it(capability, fast):
    card = types.SimpleNamespace(platform="gpu", compute_capability=capability)
    assert compute.has_fast_bfloat16(card) == fast
