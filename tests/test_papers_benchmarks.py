"""The paper's six benchmarks, from trees laid out as the downloads are."""

import json

import downloads
import numpy as np
import pytest
from downloads import CITYSCAPES, NAMES, SYNTHIA
from trees import TINY, as_flags

import tada_jax
from tada_jax import cli
from tada_jax.config import loading
from tada_jax.task import task_file
from tada_jax.taxonomy import UNLABELLED

MOVING = NAMES[11:]
# The number of source and of target classes, and the inconsistent ones.
BENCHMARKS = {
    "synthia_uda": (16, 16, []),
    "synthia_open": (13, 19, ["wall", "fence", "pole", "terrain", "truck", "train"]),
    "gta5_coarse_to_fine": (16, 19, [*NAMES[8:10], "person", "rider", *NAMES[17:]]),
    "synscapes_overlapping": (14, 16, ["vehicle", "public transport", "cycle"]),
    "gta5_moving_objects": (12, 19, MOVING),
    "gta5_uda": (19, 19, []),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("downloads")
    return root, downloads.build(root)


def train(name, root, workdir, **settings):
    flags = as_flags(TINY | {"data_root": root, "steps": 3} | settings)
    cli.main(["train", f"--config={name}", f"--workdir={workdir}", *flags])
    return json.loads((workdir / "results.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_trains_and_evaluates(name, data, tmp_path):
    sources, targets, inconsistent = BENCHMARKS[name]
    taxonomy = task_file.load(name).taxonomy
    assert taxonomy.matrix.shape == (sources, targets)
    assert [taxonomy.target[index] for index in taxonomy.inconsistent] == inconsistent

    results = train(
        f"configs/{name}.py:resnet_tiny", data[0], tmp_path, **{"method.relabel_from": 0}
    )
    assert (results["step"], len(results["iou"])) == (3, targets)
    assert results["miou"] == pytest.approx(np.mean(list(results["iou"].values())))
    assert list(json.loads((tmp_path / "shots.json").read_text())) == inconsistent
    if name == "synthia_uda":
        kept = [v for k, v in results["iou"].items() if k not in ("wall", "fence", "pole")]
        assert results["means"] == pytest.approx(
            {"16 classes": results["miou"], "13 classes": np.mean(kept)}
        )


@pytest.mark.parametrize(
    ("name", "renamed"),
    [
        ("gta5_uda", {}),
        ("gta5_moving_objects", dict.fromkeys(MOVING, "moving objects")),
        ("synthia_uda", {}),
        ("synthia_open", {"lane marking": "road"}),
        ("synscapes_overlapping", dict.fromkeys(["car", "truck", "bus", "motorcycle"], "vehicle")),
    ],
)
def test_source_labels_mean_what_the_data_sets_say(name, renamed, data):
    root, first = data
    task, source = task_file.load(name, str(root)), name.split("_")[0]
    ids = dict(zip([*NAMES, "lane marking"], [*SYNTHIA, 22] if source == "synthia" else CITYSCAPES))
    expected = np.full(first[source].shape, UNLABELLED)
    for title, value in ids.items():
        if (title := renamed.get(title, title)) in task.taxonomy.source:
            expected[first[source] == value] = task.taxonomy.source.index(title)
    np.testing.assert_array_equal(task.source.examples("train", True)[0].labels(), expected)


def test_the_defaults_are_the_papers():
    settings = loading.load_config("gta5_coarse_to_fine")
    assert (settings.model.name, settings.method.name, settings.steps) == (
        "resnet101",
        "tada",
        250_000,
    )
    assert settings.method.relabel_from * settings.steps == 130_000
    assert (settings.optimizer.name, settings.optimizer.backbone_rate) == ("sgd", 2.5e-4)
    assert (settings.data.crop, settings.data.flip) == (512, False)


@pytest.mark.parametrize(("name", "rounds"), [("gta5", 4), ("synthia", 3), ("synscapes", 3)])
def test_the_semi_supervised_configs_are_chen_et_als(name, rounds, data, tmp_path):
    settings = loading.load_config(f"{name}_semi")
    assert (settings.method.name, settings.method.rounds) == ("dual_mixing", rounds)
    assert (settings.steps, settings.steps / settings.optimizer.stop_at) == (120_000, 250_000)
    assert (settings.data.labelled, settings.model.auxiliary) == ("100", True)
    results = train(f"{name}_semi:joint,resnet_tiny", data[0], tmp_path, **{"data.labelled": 1})
    assert len(results["iou"]) == (16 if name == "synthia" else 19)


def test_scores_agree_with_cityscapesscripts(data, tmp_path):
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as official

    root, workdir = data[0] / "cityscapes", tmp_path / "run"
    results = train(
        "gta5_uda:oracle,resnet_tiny",
        data[0],
        workdir,
        steps=150,
        checkpoint_every=150,
        **{"optimizer.head_rate": 0.05, "data.target_size": "128,64"},
    )
    tada_jax.predict(workdir, root / "leftImg8bit/val", tmp_path / "masks", ids=True)
    predictions = sorted(map(str, tmp_path.glob("masks/*/*.png")))
    truths = sorted(map(str, root.glob("gtFine/val/*/*_labelIds.png")))
    official.args.quiet, official.args.evalInstLevelScore = True, False
    official.args.exportFile = str(tmp_path / "official.json")
    theirs = official.evaluateImgLists(predictions, truths, official.args)
    assert results["miou"] > 10
    assert results["miou"] == pytest.approx(100 * theirs["averageScoreClasses"])
    assert results["iou"] == pytest.approx(
        {name: 100 * theirs["classScores"][name] for name in NAMES}
    )


def test_a_missing_data_set_says_where_to_get_it_and_its_layout(tmp_path):
    with pytest.raises(
        SystemExit,
        match=r"(?s)synthia-dataset.net.*GT/LABELS.*cityscapes-dataset.*gtFine/train",
    ):
        train("synthia_open", tmp_path, tmp_path / "run")
    assert not (tmp_path / "run").exists()
