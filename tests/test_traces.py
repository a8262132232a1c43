"""A kept trace must never stand in for a program that differs from it."""

import json
import shutil

import jax
import numpy as np
import pytest
from trees import ROOT, as_flags, finish, start

import tada_jax
from tada_jax import builtin, cli
from tada_jax.models import traces
from tada_jax.training import stages, step


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """Lists the files. Whether the command line starts keeping them is left to the test."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(traces, "_store", None)
    return lambda: set(tmp_path.glob("cache/tada-jax/traced/*"))


def test_a_trace_is_found_by_all_that_it_depends_on(kept, tmp_path, monkeypatch):
    traced = []

    def run(factor=2, power=1, x=np.arange(3.0)):  # noqa: B008
        def scale(power, x):
            traced.append(power)
            return {"scaled": factor * x**power}

        found = traces.jit(scale, factor, static=1)(power, x)["scaled"]
        np.testing.assert_array_equal(found, factor * x**power)
        return len(traced)

    traces.keep()
    assert [run(), run(x=np.ones(3))] == [1, 1]
    (file,) = kept()
    assert [run(factor=3), run(power=2), run(x=np.ones(4)), run(x=np.arange(3))] == [2, 3, 4, 5]
    with jax.default_matmul_precision("highest"):
        assert run() == 6
    file.write_bytes(file.read_bytes()[:-9])
    assert [run(), run()] == [7, 7]

    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.setattr(builtin, "ROOT", tmp_path)
    monkeypatch.setattr(traces, "_code", traces._code.__wrapped__)
    assert run() == 7
    (tmp_path / "configs/demo.py").write_text("# edited")
    assert run() == 8


def test_every_setting_of_the_step_shows_in_its_description(farm, kept, tmp_path, monkeypatch):
    class Described(Exception):
        pass

    def describe(make, *description):
        if step.__name__ in ascii(description):
            raise Described(ascii(description))
        return make()

    traces.keep()
    monkeypatch.setattr(traces, "remembered", describe)
    changes = [{}, {"steps": 6}, {"optimizer__head_rate": 1}, {"optimizer__teacher_decay": 0.5}]
    changes += [{"method__dice_weight": 2}, {"model__rates": 2}, {"model__remat": True}, {}]
    found = []
    for index, settings in enumerate(changes):
        stages._optimizer_and_step.cache_clear()
        with pytest.raises(Described) as raised:
            farm.train(tmp_path / str(index), **settings)
        found.append(str(raised.value))
    stages._optimizer_and_step.cache_clear()
    assert len(set(found)) == len(changes) - 1
    assert found[0] == found[-1]


@pytest.mark.parametrize(
    ("words", "alone", "keeps"),
    [
        ("train --workdir=run --config=demo:source", True, True),
        ("predict --workdir=run --images=. --out=masks", True, True),
        ("train --workdir=run --config=demo", False, False),
        ("train --workdir=run --config=mine.py", True, False),
        ("train --workdir=run --config=custom", True, False),  # the one in this folder
        ("export --workdir=run --out=model.onnx", True, False),
    ],
)
def test_traces_are_kept_only_where_no_other_code_ran(
    words, alone, keeps, kept, tmp_path, monkeypatch
):
    for name in ("mine", "custom"):
        shutil.copy(ROOT / "configs/demo.py", tmp_path / f"{name}.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tada_jax, words.split()[0], lambda **_: None)
    cli.main(words.split(), alone)
    assert bool(traces._store) == keeps


@pytest.mark.slow
def test_a_run_from_kept_traces_equals_the_first(farm, kept, tmp_path):
    flags = as_flags(farm.settings())
    files, outcomes = [], []
    for run in (tmp_path / "first", tmp_path / "second"):
        finish(start(["train", "--config=demo", f"--workdir={run}", *flags]))
        losses = [
            json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()
        ]
        outcomes.append((losses, (run / "results.json").read_text()))
        files.append({(file, file.stat().st_ino) for file in kept()})
    assert outcomes[0] == outcomes[1]
    assert files[0] == files[1] != set()
