"""What every method must do. The methods take turns at the two families of networks."""

import itertools
import json
import math
import shutil

import jax
import numpy as np
import pytest

import tada_jax
from tada_jax import methods
from tada_jax.methods import dst_cbc, iast
from tada_jax.run.checkpoints import Checkpoints
from tada_jax.run.workdir import Workdir

# Few rounds, and two steps or more in every stage. test_recovery.py has a second round of mixing.
SETTINGS = {
    "dual_mixing": {"method__rounds": 1},
    "fda": {"method__betas": "0.1"},
    "iast": {"steps": 10},
    "dst_cbc": {"steps": 6},
    "tada": {"method__relabel_from": 0},
}


def networks(run):
    return [Checkpoints(run.stage(name).checkpoints).network() for name in run.stages]


QUICK = ("tada", "tada_frozen", "dual_mixing")  # one of each kind. The others are left to CI.
CASES = [
    pytest.param(method, model, marks=() if method in QUICK else pytest.mark.slow)
    for method, model in zip(methods.METHODS, itertools.cycle(["dinov2_tiny", "resnet_tiny"]))
]


@pytest.mark.parametrize(("method", "model"), CASES)
def test_it_trains_resumes_exactly_and_evaluates(method, model, farm, tmp_path, monkeypatch):
    monkeypatch.setattr(dst_cbc, "ROUNDS", 2)
    monkeypatch.setattr(iast, "ALPHAS", iast.ALPHAS[:1])
    settings = {"steps": 2, "log_every": 1, "checkpoint_every": 1, "data__labelled": 2}
    settings |= {"model__head": "pixels"} if method == "tada_plus" else {}
    settings |= {"val_points": 1}
    config = farm.config(method, model, **settings | SETTINGS.get(method, {}))
    run = Workdir(tmp_path / "run")
    results, whole = tada_jax.train(config, run.path), networks(run)
    scored = Checkpoints(run.stage([*run.stages][-1]).checkpoints).network(None, method == "cutmix")
    jax.tree.map(
        np.testing.assert_array_equal, tada_jax.Predictor.load(run.path).variables, scored[1]
    )
    truth = np.ravel([farm.read(file) for file in farm.root.glob("new/val_labels/*")])
    assert np.sum(results["confusion"], 1).tolist() == np.bincount(truth)[:4].tolist()

    for name, (steps, last) in zip(run.stages, whole):
        stage = run.stage(name)
        rows = list(map(json.loads, (stage.path / "metrics.jsonl").read_text().splitlines()))
        assert [row["step"] for row in rows] == list(range(1, steps + 1))
        assert all(math.isfinite(value) for row in rows for value in row.values())
        shutil.rmtree(stage.checkpoints / str(steps))
        before = Checkpoints(stage.checkpoints).network()[1]
        for part in ("backbone", "head"):
            moved = jax.tree.map(np.not_equal, before["params"][part], last["params"][part])
            is_frozen = part == "backbone" and methods.reads_features(method)
            assert any(leaf.any() for leaf in jax.tree.leaves(moved)) != is_frozen

    if method == "iast":  # its later stages leave BatchNorm's statistics alone
        jax.tree.map(np.testing.assert_array_equal, *(whole[i][1]["statistics"] for i in (0, -1)))
    shutil.rmtree(run.path / "pseudo_labels", ignore_errors=True)
    (run.path / "results.json").unlink()
    assert tada_jax.train(config, run.path) == results
    jax.tree.map(np.testing.assert_array_equal, networks(run), whole)
