"""`predict`, `evaluate` and the predictor, with each of their options."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, special
from trees import PROGRAM, save

import tada_jax
from tada_jax import Predictor, cli
from tada_jax.inference import predictor, scores, tiles
from tada_jax.inference.views import Views
from tada_jax.taxonomy import Taxonomy


def predict(workdir, images, out, *options):
    cli.main(["predict", f"--workdir={workdir}", f"--images={images}", f"--out={out}", *options])
    return sorted(str(path.relative_to(out)) for path in out.rglob("*.png"))


@pytest.mark.parametrize(
    "options", [[], ["--flip", "--scales=0.75,1.5", "--window=32"], ["--teacher", "--step=100"]]
)
def test_masks_scored_on_their_own_give_what_evaluate_prints(trained, tmp_path, capsys, options):
    farm, workdir = trained
    moved = shutil.copytree(workdir, tmp_path / "moved")
    names = predict(moved, farm.root / "new/val", tmp_path / "out", *options)
    assert Image.open(tmp_path / "out/0.png").mode == "P"
    masks = np.stack([Image.open(tmp_path / "out" / name) for name in names])
    truth = np.stack([farm.read(f"new/val_labels/{name}") for name in names])
    masks, truth = masks[truth != 255], truth[truth != 255]
    each = [
        ((masks == c) & (truth == c)).sum() / ((masks == c) | (truth == c)).sum() for c in range(4)
    ]

    stored = json.loads((workdir / "results.json").read_text())
    assert (100 * np.mean(each) == pytest.approx(stored["miou"])) == (not options)
    cli.main(["evaluate", f"--workdir={moved}", *options])
    assert ["mIoU", f"{100 * np.mean(each):.1f}"] in map(
        str.split, capsys.readouterr().out.split("\n")
    )
    assert json.loads((moved / "results.json").read_text()) == stored


def test_evaluate_takes_any_labelled_split_and_follows_moved_data(trained, tmp_path):
    farm, workdir = trained
    moved = {"data_root": shutil.copytree(farm.root, tmp_path / "x")}
    before = (workdir / "results.json").read_text()
    for split, folder, classes in (("train", "new", [0, 1, 2, 3]), ("source.train", "old", [0])):
        counts = np.bincount(np.ravel([farm.read(f) for f in farm.root.glob(f"{folder}/labels/*")]))
        results = tada_jax.evaluate(workdir, split, moved)
        assert [c for c, iou in enumerate(results["iou"].values()) if iou is not None] == classes
        rows = np.sum(results["confusion"], 1)
        assert rows.tolist() == [counts[c] if c in classes else 0 for c in range(4)]
    assert (
        np.sum(tada_jax.evaluate(workdir, overrides={"data.score_size": (24, 16)})["confusion"])
        < 768
    )
    assert (workdir / "results.json").read_text() == before


def test_a_test_split_that_was_trained_on_is_refused(trained, farm):
    files = "{images: val/*, labels: val_labels/*}"
    farm.edit(f"val: {files}", f"test: {files}\n  labelled: {files}")
    with pytest.raises(tada_jax.UserError, match="are also training images"):
        tada_jax.evaluate(trained[1], "test", {"task": farm.file})


@pytest.mark.parametrize("views", [Views(flip=True), Views(window=16), Views(True, window=20)])
def test_views_of_a_network_that_looks_at_one_pixel_change_nothing(views):
    image = np.random.default_rng(0).integers(256, size=(24, 50, 3), dtype=np.uint8)
    networks = [lambda x, k=k: np.float32(x).transpose(2, 0, 1) / k for k in (50, -80)]
    mean = np.mean([special.softmax(network(image), 0) for network in networks], 0)
    found = special.softmax(np.asarray(views.average(networks, [image], False)), 0)
    np.testing.assert_allclose(found, mean, atol=1e-5)


def test_flip_averages_the_probabilities_of_an_image_and_its_mirror(trained):
    image, flipping = trained[0].read("new/val/0.png"), Predictor.load(trained[1], flip=True)
    (a, p), (b, q) = map(Predictor.load(trained[1]).with_confidence, (image, image[:, ::-1]))
    agree = a == b[:, ::-1]
    labels, confidence = flipping.with_confidence(image)
    np.testing.assert_array_equal(labels[agree], a[agree])
    np.testing.assert_allclose(confidence[agree], (p + q[:, ::-1])[agree] / 2, atol=1e-4)


def test_a_path_a_pil_image_and_an_array_give_the_same_labels(trained, tmp_path):
    image, model = trained[0].read("new/val/0.png"), Predictor.load(trained[1])
    exif = Image.Exif()
    exif[0x0112] = 6  # stored on its side
    turned = save(tmp_path / "turned.png", np.rot90(image), exif=exif)
    for form in (turned, str(turned), Image.open(turned), Image.fromarray(image).convert("RGBA")):
        np.testing.assert_array_equal(model(form), model(image))
    grey = image[..., 0]
    np.testing.assert_array_equal(
        model(Image.fromarray(grey * np.uint16(257))), model(np.dstack([grey] * 3))
    )


@pytest.mark.parametrize(
    "values", [[7, 8, 26, 0], [1, 300, 2, 3], [[1, 2, 3], [4, 5, 6], [7, 8, 9], [0, 0, 9]]]
)
def test_overlays_confidence_and_the_data_sets_own_values(trained, tmp_path, values):
    workdir, image = (
        shutil.copytree(trained[1], tmp_path / "run"),
        trained[0].root / "new/val/0.png",
    )
    classes = json.loads((workdir / "classes.json").read_text())
    assert classes["values"] == [0, 1, 2, 3]
    (workdir / "classes.json").write_text(json.dumps(classes | {"values": values}))
    names = predict(workdir, image, tmp_path / "out", "--overlay", "--confidence", "--ids")
    assert names == ["0.confidence.png", "0.overlay.png", "0.png"]
    sure, overlay, mask = (np.array(Image.open(tmp_path / "out" / name)) for name in names)
    labels, confidence = Predictor.load(workdir).with_confidence(image)
    np.testing.assert_array_equal(mask, np.array(values)[labels])
    np.testing.assert_allclose(sure / 255, confidence, atol=0.002)
    tinted = 0.4 * np.array(Image.open(image)) + 0.6 * np.array(classes["colours"])[labels]
    np.testing.assert_allclose(overlay[:32], tinted, atol=1)
    assert all((overlay[32:] == colour).all(-1).any() for colour in classes["colours"])


def test_a_glob_keeps_names_and_subfolders_and_masks_are_never_inputs(trained, tmp_path):
    for name in ("a/x.1.JPG", "a/y.png", "b [2]/x.1.JPG", "b [2]/.hidden.png", "__MACOSX/a/y.png"):
        save(tmp_path / "in" / name, np.zeros((32, 48), np.uint8))
    (tmp_path / "in/a/notes.txt").write_text("?")
    found = predict(trained[1], tmp_path / "in/*/x*", tmp_path / "in/out")
    assert found == ["a/x.1.png", "b [2]/x.1.png"]
    assert predict(trained[1], tmp_path / "in", tmp_path / "in/out") == sorted([*found, "a/y.png"])
    assert predict(trained[1], tmp_path / "in/b [2]/*", tmp_path / "one") == ["x.1.png"]


@pytest.mark.parametrize(
    "names", [("a.png", "a.jpg"), ("a.png", "A.bmp"), ("a.png", "a.overlay.jpg")]
)
def test_two_inputs_never_share_an_output(trained, tmp_path, names):
    for name in names:
        save(tmp_path / "in" / name, np.zeros((32, 48), np.uint8))
    with pytest.raises(SystemExit, match="would both be written to"):
        predict(trained[1], tmp_path / "in", tmp_path / "out", "--overlay")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("out", ["new/val", "new/val_labels"])
def test_predict_overwrites_neither_images_nor_labels(trained, out):
    farm, workdir = trained
    before = (farm.root / out / "0.png").read_bytes()
    with pytest.raises(SystemExit, match="Choose another --out"):
        predict(workdir, farm.root / "new/val", farm.root / out)
    assert (farm.root / out / "0.png").read_bytes() == before


def test_predict_takes_many_sizes_with_few_programs_and_names_bad_files(trained, tmp_path):
    shapes = [(20 + 3 * i, 200 - 4 * i) for i in range(40)]
    for index, shape in enumerate(shapes):
        save(tmp_path / f"in/sub/{index}.jpg", np.zeros(shape, np.uint8))
    (tmp_path / "in/broken.png").write_text("?")
    network = tiles.compiled(Predictor.load(trained[1]).model)
    before = network._cache_size(), predictor._label_map._cache_size()
    with pytest.raises(SystemExit, match=r"broken\.png: cannot be read"):
        predict(trained[1], tmp_path / "in", tmp_path / "out")
    assert [Image.open(tmp_path / f"out/sub/{i}.png").size[::-1] for i in range(40)] == shapes
    assert network._cache_size() - before[0] <= 13
    assert predictor._label_map._cache_size() - before[1] <= 13


@pytest.mark.slow
def test_twenty_megapixels_with_many_classes_take_bounded_memory(farm, tmp_path):
    """Full-size logits for these 40 classes would be 3.2 GB."""
    more = ", ".join(f"c{index}: {index}" for index in range(4, 40))
    farm.edit("stone: 3}", f"stone: 3, {more}}}")
    workdir = farm.train(tmp_path / "run", "target,resnet_tiny", steps=1, data__labelled=1)
    image = save(
        tmp_path / "large.jpg", Image.open(farm.root / "new/val/0.png").resize((5472, 3648))
    )
    command = [
        *PROGRAM,
        "predict",
        f"--workdir={workdir}",
        f"--images={image}",
        f"--out={tmp_path}",
    ]
    # A fresh parent, because a child's peak starts from that of the process that it forks from.
    measure = "import os, sys; child = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]); "
    measure += "print(os.wait4(child, 0)[2].ru_maxrss)"
    env = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    output = subprocess.check_output([PROGRAM[0], "-c", measure, *command], env=env)
    assert int(output.split()[-1]) < 1.2e6  # kilobytes
    assert Image.open(tmp_path / "large.png").size == (5472, 3648)


def test_an_absent_class_is_left_out_of_the_means():
    taxonomy = Taxonomy(("a",), ("a", "b", "c", "d"), ((0,),))
    matrix = np.array([[3, 1, 0, 0], [0, 2, 0, 2], [0, 0, 0, 0], [0, 0, 0, 0]])
    found = scores.scores(matrix, taxonomy, {})
    assert found["iou"] == {"a": 75, "b": 40, "c": None, "d": 0}
    assert found["precision"] == {"a": 100, "b": pytest.approx(200 / 3), "c": None, "d": 0}
    assert found["recall"] == {"a": 75, "b": 50, "c": None, "d": None}
    assert (found["miou"], found["miou_inconsistent"]) == (pytest.approx(115 / 3), 20)


def test_the_boundary_score_counts_the_pixels_beside_an_outline(trained):
    farm, workdir = trained
    truth = np.stack([farm.read(f"new/val_labels/{i}.png") for i in range(2)])
    masks = np.stack([Predictor.load(workdir)(farm.root / f"new/val/{i}.png") for i in range(2)])
    near = (ndimage.generic_filter(truth, np.ptp, (1, 3, 3)) > 0) & (truth != 255)
    masks, truth = masks[near], truth[near]
    each = [
        ((masks == c) & (truth == c)).sum() / ((masks == c) | (truth == c)).sum() for c in range(4)
    ]
    results = json.loads((workdir / "results.json").read_text())
    assert results["boundary_miou"] == pytest.approx(100 * np.mean(each))
    assert results["boundary_miou"] < results["miou"]
