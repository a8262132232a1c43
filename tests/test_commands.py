"""The four commands, end to end."""

import json
import shutil

import jax
import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event
from trees import Farm, as_flags, save

from tada_jax import cli
from tada_jax.inference import evaluate, predictor
from tada_jax.inference.predictor import Predictor
from tada_jax.taxonomy import Taxonomy
from tada_jax.training import logs, loop


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    farm = Farm(root / "farm")
    return farm, farm.train(root / "run", steps=150, log_every=50, checkpoint_every=150)


def lines(workdir):
    rows = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in row.items() if k != "steps_per_second"} for row in rows]


def predict(workdir, images, out):
    cli.main(["predict", f"--workdir={workdir}", f"--images={images}", f"--out={out}"])


def test_training_learns_the_new_classes_and_leaves_its_records(trained):
    _, workdir = trained
    assert json.loads((workdir / "results.json").read_text())["miou_inconsistent"] > 60
    assert [row["step"] for row in lines(workdir)] == [50, 100, 150]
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


def test_a_moved_workdir_predicts_the_masks_that_were_scored(trained, tmp_path):
    farm, workdir = trained
    predict(shutil.copytree(workdir, tmp_path / "moved"), farm.root / "new/val", tmp_path / "out")
    matrix = np.zeros((256, 4), int)
    for name in ("0.png", "1.png"):
        mask = Image.open(tmp_path / "out" / name)
        assert mask.mode == "P"
        np.add.at(matrix, (farm.read(f"new/val_labels/{name}"), np.array(mask)), 1)
    assert matrix[:4].tolist() == json.loads((workdir / "results.json").read_text())["confusion"]


def test_evaluate_follows_moved_data_and_keeps_the_runs_results(trained, tmp_path, capsys):
    farm, workdir = trained
    results, moved = (
        (workdir / "results.json").read_text(),
        shutil.copytree(farm.root, tmp_path / "x"),
    )
    cli.main(["evaluate", f"--workdir={workdir}", f"--config.data_root={moved}"])
    assert f"{json.loads(results)['miou']:.1f}" in capsys.readouterr().out
    cli.main(["evaluate", f"--workdir={workdir}", "--config.data.score_size=24,16"])
    assert (workdir / "results.json").read_text() == results


def test_predict_takes_many_sizes_with_few_programs_and_names_bad_files(trained, tmp_path):
    shapes = [(20 + 3 * i, 200 - 4 * i) for i in range(40)]
    for index, shape in enumerate(shapes):
        save(tmp_path / f"in/sub/{index}.jpg", np.zeros(shape, np.uint8))
    (tmp_path / "in/broken.png").write_text("?")
    network = predictor._network(Predictor.load(trained[1]).model)
    before = network._cache_size(), predictor._label_map._cache_size()
    with pytest.raises(SystemExit, match=r"broken\.png: cannot be read"):
        predict(trained[1], tmp_path / "in", tmp_path / "out")
    assert [Image.open(tmp_path / f"out/sub/{i}.png").size[::-1] for i in range(40)] == shapes
    assert network._cache_size() - before[0] <= 13
    assert predictor._label_map._cache_size() - before[1] <= 13


@pytest.mark.parametrize("out", ["new/val", "new/val_labels"])
def test_predict_overwrites_neither_images_nor_labels(trained, out):
    farm, workdir = trained
    before = (farm.root / out / "0.png").read_bytes()
    with pytest.raises(SystemExit, match="Choose another --out"):
        predict(workdir, farm.root / "new/val", farm.root / out)
    assert (farm.root / out / "0.png").read_bytes() == before


def test_a_resumed_run_equals_an_unbroken_one(farm, tmp_path, monkeypatch):
    """Across the switch to RL, with no compiling or transfers beyond those expected."""
    settings = {"steps": 8, "log_every": 1, "checkpoint_every": 3}
    steps, compile_step, add = [], loop.compile_step, logs.Log.add
    monkeypatch.setattr(
        loop, "compile_step", lambda *a: steps.append(compile_step(*a)) or steps[-1]
    )
    whole = farm.train(tmp_path / "whole", "tada,resnet_tiny", **settings)
    assert steps[0]._cache_size() == 2

    def interrupt(log, report):
        if log._bar.n == 5:
            raise KeyboardInterrupt
        add(log, report)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(logs.Log, "add", interrupt)
        farm.train(tmp_path / "broken", "tada,resnet_tiny", **settings)
    assert Predictor.load(tmp_path / "broken").step == 3
    resumed = farm.train(tmp_path / "broken", "tada,resnet_tiny", **settings)
    assert lines(resumed) == lines(whole)
    first, second = (Predictor.load(folder).variables for folder in (whole, resumed))
    jax.tree.map(np.testing.assert_array_equal, first, second)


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
    flags = as_flags({"task": farm.file, "steps": 2, "profile": "0,1"})
    cli.main(["train", "--config=custom:dinov2_tiny", f"--workdir={tmp_path}/run", *flags])
    assert "Evaluation is skipped" in capsys.readouterr().out
    assert any(tmp_path.glob("run/tensorboard/plugins/profile/*/*.xplane.pb"))
    loaded = Predictor.load(tmp_path / "run")
    assert loaded.input_size[0] / loaded.input_size[1] == pytest.approx(1.5, abs=0.1)
    assert loaded(farm.read("new/val/0.png")).shape == (32, 48)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": 151}, "another run: steps was 150 and is 151"),
        ({"steps": 150, "data__shots": 1}, "the shots of crop, weed, stone have changed"),
        ({"setps": 1}, "Did you mean 'steps'"),
        ({"steps": "many"}, "whole number"),
        ({"data__crop": 0}, "data.crop must be"),
        ({"task": "nowhere.yaml"}, "neither a file nor a shipped name"),
    ],
)
def test_a_wrong_command_is_refused_and_changes_nothing(trained, settings, message):
    farm, workdir = trained
    before = (workdir / "config.json").read_text()
    with pytest.raises(SystemExit, match=message):
        farm.train(workdir, **settings)
    assert (workdir / "config.json").read_text() == before


@pytest.mark.parametrize("name", ["config.json", "results.json"])
def test_a_folder_with_someone_elses_files_is_not_used_as_a_workdir(farm, name):
    (farm.root / name).write_text("[1]")
    with pytest.raises(SystemExit, match=name):
        farm.train(farm.root)
    assert (farm.root / name).read_text() == "[1]"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda farm: farm.edit("{soil: 0, plant: 1}", "{soil: 1, plant: 0}"), "label values"),
        (
            lambda farm: [(farm.root / f"old/{f}/0.png").unlink() for f in ("images", "labels")],
            "source",
        ),
        (
            lambda farm: [save(f, farm.read(f)[::-1]) for f in farm.root.glob("new/labels/*")],
            "masks",
        ),
    ],
)
def test_changed_data_is_not_passed_off_as_the_finished_run(trained, farm, spoil, message):
    spoil(farm)
    with pytest.raises(SystemExit, match=f"another run: .*{message}"):
        farm.train(trained[1], steps=150)


def test_a_loss_that_is_not_finite_stops_the_run_before_a_checkpoint(farm, tmp_path):
    with pytest.raises(SystemExit, match="loss, supervised stopped being finite"):
        farm.train(
            tmp_path / "run",
            "source,resnet_tiny",
            optimizer__head_rate=1e38,
            log_every=9,
            checkpoint_every=4,
        )
    assert not any(tmp_path.glob("run/checkpoints/[0-9]*"))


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


def test_an_absent_class_is_left_out_of_the_means():
    taxonomy = Taxonomy(("a",), ("a", "b", "c", "d"), ((0,),), ())
    matrix = np.array([[3, 1, 0, 0], [0, 2, 0, 2], [0, 0, 0, 0], [0, 0, 0, 0]])
    scores = evaluate.scores(matrix, taxonomy, {})
    assert scores["iou"] == {"a": 75, "b": 40, "c": None, "d": 0}
    assert (scores["miou"], scores["miou_inconsistent"]) == (pytest.approx(115 / 3), 20)
