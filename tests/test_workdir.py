"""A workdir is never mixed or overwritten, and a stored one opens."""

import json
import pickle
import shutil
import zipfile

import jax
import numpy as np
import pytest
from trees import LEARNED, ROOT, Farm, finish, logged, save, start

import tada_jax
from tada_jax import Predictor
from tada_jax.workdir import FORMAT, Workdir


def stamps(workdir):
    kept = (f for f in workdir.rglob("*") if f.is_file() and f.name != ".lock")
    return {file: file.read_bytes() for file in kept}


@pytest.mark.parametrize(
    ("spoil", "settings", "message"),
    [
        (None, {"steps": 151, "seed": 1}, "seed was 0 and is 1; steps was 150 and is 151"),
        (None, {"data__shots": 1}, "the shots of crop, weed, stone have changed"),
        (lambda farm: farm.edit("stone", "rock"), {}, "classes or their map have changed"),
        (lambda farm: farm.edit("soil: 0, plant: 1", "soil: 1, plant: 0"), {}, "label values"),
        (lambda farm: [f.unlink() for f in farm.root.glob("old/*/0.png")], {}, "source files"),
        (
            lambda farm: [save(f, farm.read(f)[::-1]) for f in farm.root.glob("new/labels/*")],
            {},
            "masks",
        ),
    ],
)
def test_another_run_is_refused_with_its_differences(trained, farm, spoil, settings, message):
    before = stamps(trained[1])
    if spoil:
        spoil(farm)
    with pytest.raises(SystemExit, match=f"another run: .*{message}"):
        farm.train(trained[1], **LEARNED | settings)
    assert stamps(trained[1]) == before


@pytest.mark.parametrize("name", ["config.json", "results.json"])
def test_a_folder_with_someone_elses_files_is_not_used_as_a_workdir(farm, name):
    (farm.root / name).write_text("[1]")
    with pytest.raises(SystemExit, match=name):
        farm.train(farm.root)
    assert (farm.root / name).read_text() == "[1]"


def test_a_second_process_is_refused(farm, tmp_path):
    with Workdir(tmp_path / "run").lock():
        assert "another process is training" in finish(start(farm.arguments(tmp_path / "run")), 1)


def test_a_finished_run_does_no_work_even_if_moved(trained, farm, tmp_path, monkeypatch):
    run = shutil.copytree(trained[1], tmp_path / "run")
    before = {f: f.stat().st_mtime_ns for f in (run / "results.json", run / "metrics.jsonl")}
    with monkeypatch.context() as patch:
        patch.delattr(Predictor, "on_canvas")
        results = tada_jax.train(farm.config(**LEARNED | {"log_every": 7}), run)
    assert results == json.loads((trained[1] / "results.json").read_text())
    assert {file: file.stat().st_mtime_ns for file in before} == before

    for file in farm.root.glob("new/val*/0.png"):
        file.unlink()
    assert list(tada_jax.train(farm.config(**LEARNED), run)["images"]) == ["1"]


def test_a_new_run_starts_from_anothers_weights(trained, farm, tmp_path):
    still = {"model__weights": trained[1], "optimizer__backbone_rate": 0, "optimizer__head_rate": 0}

    def same(workdir):
        ours, theirs = (Predictor.load(w).variables["params"] for w in (workdir, trained[1]))
        return [k for k in ours if jax.tree.all(jax.tree.map(np.array_equal, ours[k], theirs[k]))]

    assert same(farm.train(tmp_path / "a", "source,resnet_tiny", **still)) == ["backbone", "head"]
    farm.edit("stone", "rock")
    assert same(farm.train(tmp_path / "b", "source,resnet_tiny", **still)) == ["backbone"]
    with pytest.raises(SystemExit, match="trained another network"):
        farm.train(tmp_path / "c", "source,dinov2_tiny", **still)


STORED = {"steps": 40, "checkpoint_every": 20, "log_every": 20, "data__cache": "off"}


def test_a_stored_workdir_of_each_format_predicts_and_resumes_without_pickle(tmp_path, monkeypatch):
    """Each archive holds a `Farm` and its `source,resnet_tiny` run, with the STORED settings."""
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    for version in range(1, FORMAT + 1):
        root = tmp_path / str(version)
        farm, run = Farm(root / "farm"), root / "run"
        zipfile.ZipFile(ROOT / f"tests/workdirs/format-{version}.zip").extractall(root)
        stored = json.loads((run / "results.json").read_text())
        again = tada_jax.evaluate(run, overrides={"task": farm.file})
        assert again["iou"] == pytest.approx(stored["iou"], abs=0.5)

        loss = logged(run)[-1]["loss"]
        shutil.rmtree(run / "checkpoints/40")
        farm.train(run, "source,resnet_tiny", **STORED)
        assert logged(run)[-1]["loss"] == pytest.approx(loss, rel=0.02)

    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"format": FORMAT + 1}))
    with pytest.raises(tada_jax.UserError, match="Upgrade tada-jax"):
        Predictor.load(run)
