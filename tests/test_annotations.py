"""Each annotation tool's files, as labels and as shots, and predictions in their formats."""

import base64
import csv
import io
import itertools
import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from scipy import ndimage
from trees import save

import tada_jax
from tada_jax import UserError
from tada_jax.data.annotations import labelme
from tada_jax.sampling.batches import batch_at
from tada_jax.task import task_file
from tada_jax.taxonomy import PADDING, UNLABELLED

W, H = 60, 40
Y, X = np.mgrid[:H, :W]
CROP, WEED = (X >= 10) & (X < 30) & (Y >= 8) & (Y < 28), (X >= 24) & (X < 45) & (Y >= 20) & (Y < 36)
TRUTH = np.where(WEED, 2, CROP)  # the weed covers a corner of the crop
CORNERS = {"crop": [10, 8, 30, 8, 30, 28, 10, 28], "weed": [24, 20, 45, 20, 45, 36, 24, 36]}
NAME = "my photo"


def shape(label, points, kind="polygon", **more):
    return {"label": label, "points": points, "shape_type": kind} | more


def labelme_file(*shapes, **more):
    fields = {"imagePath": f"..\\old\\{NAME}.jpg", "imageWidth": W, "imageHeight": H}
    return json.dumps(fields | {"shapes": shapes} | more)


def coco_file(*things, path=f"elsewhere/{NAME}.jpg"):
    categories = [{"id": 0, "name": "unused"}, {"id": 7, "name": "crop"}, {"id": 3, "name": "weed"}]
    images = [{"id": 9, "file_name": path, "width": W, "height": H}]
    each = [{"id": i, "image_id": 9, "category_id": c} | own for i, (c, own) in enumerate(things)]
    return json.dumps({"images": images, "categories": categories, "annotations": each})


def cvat_file(body):
    image = f'<image id="0" name="{NAME}.jpg" width="{W}" height="{H}">{body}</image>'
    return f"<annotations><version>1.1</version>{image}</annotations>"


def studio_file(*results):
    size = {"original_width": W, "original_height": H}
    kept = {"result": [size | {"type": kind, "value": value} for kind, value in results]}
    data = {"image": "/data/upload/3/0a1b2c3d-my%20photo.jpg"}
    return json.dumps([{"data": data, "annotations": [kept, {"was_cancelled": True}]}])


def runs(flat):
    lengths = [len(list(group)) for _, group in itertools.groupby(flat)]
    return [0] * int(flat[0]) + lengths


def brush(mask):
    """Label Studio's bits, with both kinds of run and a soft edge."""
    alpha = np.where(mask, 255, ndimage.binary_dilation(mask) * 60)
    bits = f"{4 * mask.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for value, group in itertools.groupby(alpha.repeat(4).tolist()):
        count = len(list(group))
        word = f"{value:08b}"
        bits += f"000{count - 1:03b}{word * count}" if count < 8 else f"111{count - 1:016b}{word}"
    return list(np.packbits(np.uint8(list(bits))).tolist())


def bitmap(mask):
    Image.fromarray(mask).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def relative(name, whole=1):
    return (np.reshape(CORNERS[name], (4, 2)) / (W, H) * whole).tolist()


PACKED = rle.encode(np.asfortranarray(np.uint8(WEED)))["counts"].decode()
FILES = {
    "labelme": (
        f"{NAME}.json",
        labelme_file(
            shape("Crop ", [[29, 27], [10, 8]], "rectangle"),
            shape("weed", [[24, 20], [44, 35]], "mask", mask=bitmap(WEED[20:36, 24:45])),
        ),
    ),
    "renamed labelme, with a BOM": (
        "other.json",
        "\ufeff"
        + labelme_file(
            shape("Crop", [[10, 8], [29, 8], [29, 27], [10, 27]], None),
            shape("weed", [[24, 20], [44, 20], [44, 35], [24, 35]], "oriented_rectangle"),
        ),
    ),
    "coco": (
        "_annotations.coco.json",
        coco_file(
            (3, {"segmentation": {"size": [H, W], "counts": PACKED}}),
            (7, {"segmentation": [CORNERS["crop"]]}),
        ),
    ),
    "coco's plain runs": (
        "a.json",
        coco_file(
            (3, {"segmentation": [CORNERS["weed"]]}),
            (7, {"segmentation": {"size": [H, W], "counts": runs(CROP.ravel("F"))}}),
        ),
    ),
    "cvat": (
        "annotations.xml",
        cvat_file(
            f'<mask label="weed" z_order="2" left="20" top="20" width="25" height="16" '
            f'rle="{str(runs(WEED[20:36, 20:45].ravel()))[1:-1]}"/><tag label="sunny"/>'
            '<box label="crop" xtl="10" ytl="3" xbr="30" ybr="33" rotation="90"/>'
            '<polygon label="background" z_order="1" points="0,0;10,0;10,40;0,40"/>'
            '<box label="background" z_order="1" xtl="30" ytl="0" xbr="60" ybr="40"/>'
        ),
    ),
    "label studio": (
        "project.json",
        studio_file(
            ("polygonlabels", {"polygonlabels": ["crop"], "points": relative("crop", 100)}),
            ("brushlabels", {"brushlabels": ["weed"], "rle": brush(WEED)}),
        ),
    ),
    "yolo": (
        f"{NAME}.txt",
        "".join(
            f"{index} {' '.join(map(str, np.ravel(relative(name))))}\r\n"
            for index, name in ((1, "crop"), (0, "weed"))
        ),
    ),
}


def task(root, name, content, more="", shots=False):
    save(root / f"photos/{NAME}.jpg", np.uint8(TRUTH * 100))
    (root / "labels").mkdir(exist_ok=True)
    (root / "labels" / name).write_text(content)
    (root / "data.yaml").write_text("names: {0: weed, 1: crop}")
    labels = f"labels: labels/*.{name.rpartition('.')[2]}"
    split = (
        f"train: {{images: photos}}}}\nshots: {{{labels}}}"
        if shots
        else f"train: {{images: photos, {labels}}}}}"
    )
    (root / "task.yaml").write_text(f"target: {{{more}{split}")
    return task_file.load(str(root / "task.yaml"))


def labels_of(found):
    return found.target.examples("train", True)[0].labels()


@pytest.mark.parametrize("tool", FILES)
def test_every_tool_gives_the_same_labels(tool, tmp_path):
    found = task(tmp_path, *FILES[tool], "background: soil, ")
    assert [name.lower() for name in found.taxonomy.target] == ["soil", "crop", "weed"]
    np.testing.assert_array_equal(labels_of(found), TRUTH)
    found = task(tmp_path, *FILES[tool], "classes: [Background, crop, weed], ")
    np.testing.assert_array_equal(labels_of(found), TRUTH)
    found = task(tmp_path, *FILES[tool], "classes: [weed, crop], ")
    np.testing.assert_array_equal(labels_of(found), np.uint8([UNLABELLED, 1, 0])[TRUTH])


def test_coco_polygons_are_those_of_pycocotools(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(30):
        parts = [
            (rng.uniform(-8, 50, 2) + rng.uniform(0, 25, (6, 2))).ravel().tolist() for _ in "ab"
        ]
        found = task(tmp_path, "a.json", coco_file((7, {"segmentation": parts})), "background: x, ")
        theirs = COCO(tmp_path / "labels/a.json")
        np.testing.assert_array_equal(labels_of(found), theirs.annToMask(theirs.anns[0]))


@pytest.mark.parametrize(
    ("name", "content", "inside"),
    [
        (
            "a.json",
            labelme_file(shape("a", [[30, 20], [36, 28]], "circle")),
            np.hypot(X - 30, Y - 20) <= 10.4,
        ),
        ("a.json", labelme_file(shape("a", [[30, 20]], "point")), np.hypot(X - 30, Y - 20) <= 5.4),
        ("a.json", labelme_file(shape("a", [[0, 20], [59, 20]], "line")), (Y > 15) & (Y < 26)),
        (
            "a.xml",
            cvat_file('<ellipse label="a" cx="30" cy="20" rx="18" ry="5" rotation="45"/>'),
            np.hypot((X + Y - 49) / 18, (Y - X + 10) / 5) <= 2**0.5,
        ),
    ],
)
def test_round_shapes_and_lines(tmp_path, name, content, inside):
    found = labels_of(task(tmp_path, name, content, "background: x, ")) == 1
    assert (found & inside).sum() / (found | inside).sum() > 0.95


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.json",
            labelme_file(shape("wed", [[1, 1]], "point")),
            "label 'wed'. Did you mean 'weed'",
        ),
        ("a.json", labelme_file(imageWidth=H, imageHeight=W), "was drawn on 40x60 pixels"),
        ("a.json", labelme_file(shape("weed", [[1e9, 1]], "point")), "far outside"),
        ("a.json", labelme_file(shape("weed", [[1, 1]], "point"), imagePath="b"), "not among"),
        ("a.json", labelme_file({"points": []}), "it lacks 'label'"),
        ("a.json", labelme_file()[:-5], "cannot be read"),
        ("a.json", "[1]", "not labelme's or COCO's"),
        ("a.json", coco_file((7, {"segmentation": [], "bbox": [1, 1, 5, 5]})), "only boxes"),
        ("a.json", coco_file((7, {"segmentation": {"size": [H, W], "counts": [9]}})), "not fill"),
        ("a.json", coco_file((7, {"segmentation": {"size": [H, W], "counts": "52"}})), "not fill"),
        ("a.json", coco_file((7, {"segmentation": [[]], "bbox": [1, 1, 5, 5]})), "only boxes"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
        (f"{NAME}.txt", "0 0.5 0.5 0.1 0.1", "line 1 is a box"),
        (f"{NAME}.txt", "\n5 0 0 1 0 1 1", "line 2 has the class 5"),
    ],
)
def test_a_mistake_names_its_file(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"labels/{name}.*{message}"):
        labels_of(task(tmp_path, name, content, "classes: [crop, weed], "))


@pytest.mark.parametrize(
    ("second", "is_slip"),
    [("crpo a", True), ("crops a", True), ("crap a", True), ("soill", True), ("crop b", False)],
)
def test_without_a_list_of_classes_a_slip_is_still_found(tmp_path, second, is_slip):
    shapes = [shape(label, [[1, 1]], "point") for label in ("crop a", "crop a", second)]
    if is_slip:
        with pytest.raises(UserError, match=rf"a\.json: has the label '{second}'\. Did you mean"):
            task(tmp_path, "a.json", labelme_file(*shapes), "background: soil, ")
    else:
        assert task(tmp_path, "a.json", labelme_file(*shapes)).taxonomy.target == ("crop a", second)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            f"{NAME}.json",
            labelme_file(shape("a", [[1, 1]], "point"), imagePath=f"../val/{NAME}.jpg"),
        ),
        (f"../val/{NAME}.json", labelme_file(shape("a", [[1, 1]], "point"))),
        ("a.json", coco_file((7, {"segmentation": [CORNERS["crop"]]}), path=f"val/{NAME}.jpg")),
    ],
)
def test_a_drawing_of_a_namesake_elsewhere_is_taken_only_for_its_copy(tmp_path, name, content):
    save(tmp_path / f"val/{NAME}.jpg", np.uint8(TRUTH))
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / name).write_text(content)
    save(tmp_path / f"photos/{NAME}.jpg", np.uint8(TRUTH * 100))
    (file := tmp_path / "task.yaml").write_text(
        "target: {background: x, train: {images: photos, labels: '*/*.json'}}"
    )
    with pytest.raises(UserError, match="not among the images"):
        labels_of(task_file.load(str(file)))
    shutil.copy(tmp_path / f"photos/{NAME}.jpg", tmp_path / "val")
    assert labels_of(task_file.load(str(file))).any()


def test_a_drawn_background_is_the_background(tmp_path):
    shapes = [
        shape(label, [[5 + 40 * i, 5]], "point") for i, label in enumerate(("a", "Background"))
    ]
    found = task(tmp_path, "a.json", labelme_file(*shapes)).taxonomy
    assert (found.target, found.background) == (("Background", "a"), 0)
    more = "classes: [background, a, b], drop: background, "
    assert task(tmp_path, "a.json", labelme_file(*shapes), more).taxonomy.background is None


def test_a_file_of_both_splits_pairs_by_folder_and_unannotated_images_are_left_out(tmp_path):
    content = json.loads(coco_file((7, {"segmentation": [CORNERS["crop"]]}), path="photos/b.jpg"))
    content["images"].append({"id": 1, "file_name": f"val/{NAME}.jpg", "width": W, "height": H})
    save(tmp_path / "photos/b.jpg", np.uint8(TRUTH))
    found = task(tmp_path, "a.json", json.dumps(content), "background: soil, ")
    assert [example.name for example in found.target.examples("train", True)] == ["b"]
    assert len(found.target.examples("train", False)) == 2

    found = task(tmp_path, *FILES["yolo"], "background: soil, ")  # for which no file means no thing
    assert not found.target.examples("train", True)[0].labels().any()


@pytest.mark.parametrize(
    ("name", "content", "values"),
    [
        (
            "labelmap.txt",
            "# label:color_rgb\nwet crop:9,8,7::\nbackground:0,0,0::\n",
            [[9, 8, 7], [0, 0, 0]],
        ),
        ("_classes.csv", "\ufeffPixel Value, Class\r\n3, wet crop\r\n0, background\r\n", [3, 0]),
        ("a.CSV", '"Class";"Pixel Value"\n" wet crop";3\n;\nbackground;0', [3, 0]),
        ("class_names.txt", "__ignore__\nwet crop\n_background_\n\n", [0, 1]),
    ],
)
def test_a_class_file(tmp_path, name, content, values):
    (tmp_path / name).write_text(content)
    found = task(tmp_path, "a.json", labelme_file(), f"classes: {name}, background: soil, ")
    assert found.taxonomy.target == ("wet crop", "soil")
    assert found.target.classes.encoding.first_values == values


def test_what_a_drawn_shot_says_of_its_other_pixels(farm):
    shapes = [
        shape("crop", [[10, 8], [29, 27]], "rectangle"),
        shape("weed", [[50, 30]], "point"),
        shape("_background_", [[15, 15], [16, 16]], "rectangle"),
        shape("__ignore__", [[0, 0], [3, 3]], "rectangle"),
    ]
    task(farm.root, "a.json", labelme_file(*shapes), "background: soil, ", shots=True)
    shots = farm.load_task()[1].shots
    assert [(shot.focus, shot.is_complete) for shot in shots] == [(0, False), (1, True), (2, False)]
    expected = np.where(CROP, 1, UNLABELLED)
    expected[15:17, 15:17], expected[:4, :4] = UNLABELLED, PADDING
    np.testing.assert_array_equal(shots[1].declared.labels(), expected)
    crops = batch_at(farm.streams(["shots"]), 0, 0, 3, 32)["shots"]
    assert crops.complete.tolist() == [False, True, False]

    task(farm.root, "a.json", labelme_file(shapes[1]), "background: soil, ", shots=True)
    with pytest.raises(UserError, match="no shots for 'soil'"):
        farm.load_task()
    task(farm.root, "a.json", FILES["labelme"][1], shots=True)
    with pytest.raises(UserError, match="as in `background: soil`"):
        farm.check(variant="tada_frozen")


@pytest.mark.parametrize("background", [None, 0, 2])
@pytest.mark.parametrize("grain", [1, 6])
def test_labels_written_as_polygons_read_back_with_their_holes(tmp_path, background, grain):
    noise = np.random.default_rng(grain).normal(size=(3, H, W))
    labels = ndimage.gaussian_filter(noise, (0, grain, grain)).argmax(0).astype(np.uint8)
    for radius, index in ((15, 1), (11, 0), (8, 2), (5, 1), (2, 0)):
        cv2.circle(labels, (30, 20), radius, index, -1)
    written = labelme.write(labels, ("a", "b", "c"), background, f"{NAME}.jpg")
    more = "classes: [a, b, c], " + (
        "" if background is None else f"background: {'abc'[background]}, "
    )
    assert (labels_of(task(tmp_path, "a.json", json.dumps(written), more)) == labels).mean() >= 0.99


@pytest.mark.parametrize("form", ["labelme", "coco"])
def test_predictions_read_back_as_labels_and_the_table_counts_them(trained, farm, form):
    out, predictor = farm.root / "new/drawn", tada_jax.Predictor.load(trained[1])
    tada_jax.predict(trained[1], farm.root / "new/val", out, format=form, table=True)
    farm.edit("val_labels/*", "drawn/*.json")
    assert tada_jax.evaluate(trained[1], overrides={"task": farm.file})["miou"] > 97
    for row in csv.DictReader((out / "areas.csv").read_text().splitlines()):
        labels, confidence = predictor.with_confidence(farm.root / "new/val" / row["image"])
        assert int(row["weed pixels"]) == (labels == 2).sum() > 0
        assert float(row["weed confidence"]) == pytest.approx(
            confidence[labels == 2].mean(), abs=1e-4
        )

    file = next(out.glob("*.json"))
    if form == "coco":
        theirs = COCO(file)
        np.testing.assert_array_equal(theirs.annToMask(theirs.anns[len(theirs.anns)]), labels == 3)
    else:
        assert (out / json.loads(file.read_text())["imagePath"]).is_file()
    file.write_text(file.read_text() + " ")
    with pytest.raises(UserError, match="was edited"):
        tada_jax.predict(trained[1], farm.root / "new/val", out, format=form)


@pytest.mark.slow
def test_the_background_is_learned_without_a_shot_of_its_own(farm, tmp_path):
    """Each photo has one class drawn and the others left, so undrawn is not always soil."""
    shutil.rmtree(farm.root / "old")
    for index in range(6):
        only = farm.read(f"new/labels/{index}.png") == 1 + index % 3
        names = ("soil", ("crop", "weed", "stone")[index % 3])
        written = labelme.write(np.uint8(only), names, 0, "")
        written["shapes"] = [own for own in written["shapes"] if own["label"] != "soil"]
        (farm.root / f"new/images/{index}.json").write_text(json.dumps(written))
    farm.file.write_text(
        "target: {root: new, train: {images: images/*}, background: soil}\n"
        "shots: {labels: images/*.json}"
    )
    settings = {"steps": 120, "batch": 4, "data__crop": 28, "data__target_size": "84,56"}
    run = farm.train(tmp_path / "run", "tada_frozen,dinov2_tiny", checkpoint_every=120, **settings)
    predictor, truth = tada_jax.Predictor.load(run), farm.read("new/val_labels/0.png")
    assert predictor.classes == ("soil", "crop", "stone", "weed")
    found = np.uint8([0, 1, 3, 2])[predictor(farm.root / "new/val/0.png")]
    assert min((found[truth == c] == c).mean() for c in range(4)) > 0.7
