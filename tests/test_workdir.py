"""A workdir is never mixed or overwritten, and a stored one opens."""

import errno
import json
import pickle
import shutil
import zipfile

import jax
import numpy as np
import pytest
from trees import LEARNED, ROOT, Farm, assert_same_run, finish, logged, save, start

import tada_jax
from tada_jax import Predictor, outputs
from tada_jax.config.fields import Mark
from tada_jax.config.settings import marked, read
from tada_jax.errors import Problems
from tada_jax.models import weights
from tada_jax.run import migration
from tada_jax.run.workdir import FORMAT, Workdir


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
        (
            lambda farm: save(f := farm.root / "old/labels/0.png", farm.read(f)[::-1]),
            {},
            "or labels",
        ),
        (lambda farm: [f.unlink() for f in farm.root.glob("old/*/0.png")], {}, "source images"),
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


def test_the_settings_that_may_change_on_resuming_are_the_documented_ones():
    places = {"task", "data_root", "data.cache", "data.shot_list"}
    records = {"log_every", "checkpoint_every", "keep_checkpoints", "profile", "data.score_size"}
    assert set(marked(Mark.MAY_CHANGE)) == places | records | {"model.remat", "val_points"}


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


STORED = {"model__head": "pixels"} | {
    "steps": 40,
    "checkpoint_every": 20,
    "log_every": 20,
    "data__cache": "off",
}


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


@pytest.mark.parametrize("model", ["dinov2_tiny", "resnet_tiny"])
def test_a_run_of_format_1_predicts_what_it_did_and_its_command_resumes_it(model, tmp_path):
    """The archive holds half-finished runs of `custom` with no method named, from that release."""
    zipfile.ZipFile(ROOT / "tests/workdirs/format-1-unfinished.zip").extractall(tmp_path)
    run, then = tmp_path / model, json.loads((tmp_path / f"{model}.json").read_text())
    labels, confidence = Predictor.load(run).with_confidence(tmp_path / "farm/new/val/0.png")
    assert (labels == then["labels"]).mean() > 0.995
    np.testing.assert_allclose(confidence[::4, ::4], then["confidence"], atol=0.02)

    settings = then["settings"] | {"val_points": 0, "task": tmp_path / "farm/task.yaml"}
    results = tada_jax.train(tada_jax.load_config(then["config"], settings), run)
    assert logged(run)[-1] == pytest.approx(then["last"], rel=0.03, abs=0.003)
    assert results["miou"] == pytest.approx(then["miou"], abs=1)
    assert tada_jax.train(tada_jax.load_config(then["config"], settings), run) == results


def test_format_1_keeps_its_defaults_but_not_against_an_override(tmp_path):
    def resumed(then, now):
        run = Workdir(tmp_path)
        run.write("config.json", {"format": 1} | then.to_dict())
        run.write("results.json", {})
        return migration.as_begun(read(now, Problems()), run)

    then = {"task": "demo", "steps": 1500, "data.crop": 64, "model.head": "plain"}
    found = resumed(tada_jax.load_config("demo", then), tada_jax.load_config("demo")).flat()
    assert {key: found[key] for key in then} == then
    now = tada_jax.load_config("custom", {"method.dice_weight": 9})
    found = resumed(tada_jax.load_config("custom:tada_plus"), now)
    assert (found.method["dice_weight"], found.optimizer.head_rate) == (9, 2e-3)


@pytest.mark.parametrize("name", ["run [v2]", "a*b? 100%|#1", "caf\udce9"])
def test_any_folder_can_be_a_workdir(farm, tmp_path, name):
    usual = farm.train(tmp_path / "usual")
    assert_same_run(farm.train(tmp_path / name / "run"), usual)
    assert_same_run(shutil.copytree(usual, tmp_path / name / "copy"), usual)


def test_saving_files_anew_changes_nothing_and_editing_them_does(trained, farm, tmp_path):
    """BMP files have the same size, whatever they show."""
    run, before = shutil.copytree(trained[1], tmp_path / "run"), Workdir(trained[1]).results()
    for file in list(farm.root.rglob("*.png")):
        save(file.with_suffix(".bmp"), farm.read(file))
        file.unlink()
    assert tada_jax.train(farm.config(**LEARNED), run) == before

    for file in farm.root.glob("new/val/*"):
        save(file, farm.read(file)[::-1])
    results = tada_jax.train(farm.config(**LEARNED), run)
    assert results["miou"] == tada_jax.evaluate(run)["miou"] < before["miou"] - 20
    save(file := farm.root / "old/labels/1.bmp", np.roll(farm.read(file), 8, 1))
    with pytest.raises(tada_jax.UserError, match="source images or labels have changed"):
        tada_jax.train(farm.config(**LEARNED), run)


def test_weights_may_move_but_not_change(farm, tmp_path, monkeypatch):
    initial = weights.initial_variables
    monkeypatch.setattr(
        weights, "initial_variables", lambda model, _, seed: initial(model, "", seed)
    )
    (first := tmp_path / "a.safetensors").write_text("some weights")
    run = farm.train(tmp_path / "run", model__weights=first)
    shutil.rmtree(run / "checkpoints/4")
    farm.train(run, model__weights=(moved := first.rename(tmp_path / "b.safetensors")))
    assert Predictor.load(run).step == 4
    moved.write_text("more weights")
    with pytest.raises(SystemExit, match="pretrained weights have changed"):
        farm.train(run, model__weights=moved)


def test_a_name_that_is_not_utf_8_is_scored_and_reported(farm, tmp_path):
    for folder in ("val", "val_labels"):
        (farm.root / f"new/{folder}/0.png").rename(farm.root / f"new/{folder}/caf\udce9.png")
    farm.check()
    assert "caf\udce9" in Workdir(run := farm.train(tmp_path / "run")).results()["images"]
    assert "caf?" in tada_jax.write_report(run).read_text()


def test_evaluate_prints_the_scores_of_a_read_only_workdir(trained, monkeypatch, capsys):
    tada_jax.evaluate(trained[1])
    expected = capsys.readouterr().out.split("Step")[-1]

    def refuse(_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(outputs, "atomic", refuse)
    tada_jax.evaluate(trained[1])
    out, error = capsys.readouterr()
    assert out.endswith(expected)
    assert "not saved" in error


@pytest.mark.parametrize(
    ("method", "then", "options"),
    [
        ("tada", {}, {"relabel_share": 1}),
        ("dst_cbc", {"data.flip": False, "data.zoom": 1}, {"gamma": 2}),
        ("cutmix", {"data.flip": False, "optimizer.name": "adamw", "optimizer.power": 0.9}, {}),
        (
            "iast",
            {"data.zoom": 1, "optimizer.head_rate": 3e-5, "optimizer.weight_decay": 0},
            {"rates": (1, 1, 5 / 6, 2 / 3), "fix_statistics": False},
        ),
    ],
)
def test_a_method_of_format_1_goes_on_as_it_began(method, then, options, tmp_path):
    name, run = f"gta5_semi:{method}", Workdir(tmp_path)
    stored = tada_jax.load_config(name, then).to_dict()
    del stored["score_teacher"]
    stored["method"] = {k: v for k, v in stored["method"].items() if k not in options}
    run.write("config.json", {"format": 1} | stored)
    run.write("results.json", {})
    resumed = migration.as_begun(read(tada_jax.load_config(name), Problems()), run)
    assert resumed == run.settings()
    assert (resumed.method | options, resumed.score_teacher) == (resumed.method, False)
    if method == "tada":  # so that it is refused
        other = read(tada_jax.load_config(name, {"method.relabel_share": 0.5}), Problems())
        assert migration.as_begun(other, run).method["relabel_share"] == 0.5
