"""`train` and `check`, end to end."""

import itertools
import json
import shutil
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event
from trees import ROOT, as_flags, assert_same_run, logged, save

import tada_jax
from tada_jax import Predictor, cli
from tada_jax.training import logs, stages


def test_training_learns_the_new_classes_and_leaves_its_records(trained):
    _, workdir = trained
    assert json.loads((workdir / "results.json").read_text())["miou_inconsistent"] > 60
    assert [row["step"] for row in logged(workdir)] == [50, 100, 150]
    (events,) = workdir.glob("tensorboard/events*")
    records, tags = events.read_bytes(), set()
    while records:
        length = int.from_bytes(records[:8], "little")
        tags |= {value.tag for value in Event.FromString(records[12 : 12 + length]).summary.value}
        records = records[16 + length :]
    assert tags >= {
        "loss",
        "mixed",
        "pictures/mixed",
        "pictures/mixed_labels",
        "pictures/pseudo_labels",
    }


def test_a_resumed_run_equals_an_unbroken_one(farm, tmp_path, monkeypatch):
    """Across the switch to RL, with no compiling or transfers beyond those expected."""
    settings = {"steps": 8, "log_every": 1, "checkpoint_every": 3}
    stages._optimizer_and_step.cache_clear()
    steps, compile_step, add = [], stages.compile_step, logs.Log.add
    monkeypatch.setattr(
        stages, "compile_step", lambda *a: steps.append(compile_step(*a)) or steps[-1]
    )
    whole = farm.train(tmp_path / "whole", "tada,resnet_tiny", **settings)
    assert steps[0]._cache_size() == 2

    done = itertools.count()

    def interrupt(log, report):
        if next(done) == 5:
            while not (tmp_path / "broken/checkpoints/3").exists():  # it is saved in the background
                time.sleep(0.01)
            raise KeyboardInterrupt
        add(log, report)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(logs.Log, "add", interrupt)
        farm.train(tmp_path / "broken", "tada,resnet_tiny", **settings)
    assert Predictor.load(tmp_path / "broken").step == 3
    resumed = farm.train(tmp_path / "broken", "tada,resnet_tiny", **settings)
    assert_same_run(resumed, whole)


def test_nothing_is_read_from_the_device_between_log_steps(farm, tmp_path, monkeypatch):
    # JAX's transfer guard ignores CPU arrays, so watch the property that every read goes through.
    array, reads, add = type(jax.numpy.zeros(1)), [], logs.Log.add
    value, step = array._value, [0]
    monkeypatch.setattr(array, "_value", property(lambda x: reads.append(step[0]) or value.fget(x)))

    def counting(log, report):
        step[0] += 1
        add(log, report)

    monkeypatch.setattr(logs.Log, "add", counting)
    farm.train(tmp_path / "run", steps=150, log_every=50, checkpoint_every=150)
    assert set(reads) - {0} == {50, 100, 150}


def test_a_target_without_labels_trains_with_automatic_sizes(farm, tmp_path, capsys):
    for index, name in enumerate(("crop", "weed", "stone"), 1):
        save(farm.root / f"new/marks/{name}/0.png", farm.read("new/labels/0.png") == index)
    shutil.rmtree(farm.root / "new/labels")
    farm.edit(", labels: labels/*}\n  val: {images: val/*, labels: val_labels/*}", "}")
    farm.edit("per_class: 2", "masks: marks")
    flags = as_flags({"task": farm.file, "steps": 2, "profile": "1,2", "model.head": "plain"})
    cli.main(["train", "--config=custom:source,dinov2_tiny", f"--workdir={tmp_path}/run", *flags])
    assert "Evaluation is skipped" in capsys.readouterr().out
    assert any(tmp_path.glob("run/tensorboard/plugins/profile/*/*.xplane.pb"))
    loaded = Predictor.load(tmp_path / "run")
    assert loaded.input_size[0] / loaded.input_size[1] == pytest.approx(1.5, abs=0.1)
    assert loaded(farm.read("new/val/0.png")).shape == (32, 48)


@pytest.mark.slow
def test_stages_are_scored_and_the_last_is_the_result(farm, tmp_path):
    settings = {"data__labelled": 2, "method__rounds": 1, "steps": 12, "checkpoint_every": 12}
    results = tada_jax.train(farm.config("dual_mixing", **settings), tmp_path / "run")
    assert list(results["stages"]) == ["1_region", "1_region,1_sample", "1_sample"]
    scores = {name: own["miou"] for name, own in results["stages"].items()}
    scores["1_student"] = results["miou"]
    assert len(set(scores.values())) == 4
    for name, score in scores.items():
        assert tada_jax.evaluate(tmp_path / "run", stage=name)["miou"] == score

    shutil.rmtree(tmp_path / "run/stages/1_student")
    with pytest.raises(tada_jax.UserError, match="has not reached its stage 1_student"):
        Predictor.load(tmp_path / "run")
    assert tada_jax.train(farm.config("dual_mixing", **settings), tmp_path / "run") == results
    assert len(list(tmp_path.glob("run/stages/*/tensorboard/*"))) == 3  # each trained once

    save(farm.root / "new/val_labels/0.png", farm.read("new/val_labels/0.png")[::-1])
    assert tada_jax.evaluate(tmp_path / "run")["stages"] == {}
    again = tada_jax.train(farm.config("dual_mixing", **settings), tmp_path / "run")["stages"]
    assert all(again[name] != own for name, own in results["stages"].items())


def test_check_describes_a_task_and_draws_it(farm, tmp_path, capsys):
    cli.main(
        ["check", "--config=custom", f"--config.task={farm.file}", f"--sheet={tmp_path}/s.png"]
    )
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["plant", "66.67%", "crop,", "weed"] in rows
    assert ["stone", "25.00%", "open", "2"] in rows
    assert ["source", "4"] in rows
    assert Image.open(tmp_path / "s.png").height > 500


def test_check_reports_every_problem_at_once(farm, tmp_path):
    farm.edit("plant: [crop, weed]", "plant: [crop, wed]")
    save(farm.root / "old/labels/2.png", np.full((32, 48), 9, np.uint8))
    (farm.root / "new/images/1.png").write_text("?")
    (farm.root / "new/val_labels/0.png").unlink()
    with pytest.raises(SystemExit) as error:
        cli.main(
            ["check", "--config=custom", f"--config.task={farm.file}", f"--sheet={tmp_path}/s.png"]
        )
    for part in ("Did you mean 'weed'", "2.png: holds 9", "1.png: cannot be read", "no label file"):
        assert part in str(error.value)


def test_the_logs_leave_an_installed_pytorch_unloaded_but_importable(tmp_path):
    (tmp_path / "torch.py").write_text("print('loaded'); Tensor = None")
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from tada_jax.training import logs; "
        "logs.import_tensorboardx(); print('logging'); import torch"
    )
    said = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert said.split() == ["logging", "loaded"]
