"""Task files and lists as people type and save them."""

import shutil

import pytest
from trees import TASK

from tada_jax.errors import UserError
from tada_jax.task import task_file

ALIASES = "means:\n  a0: &a0 [x]\n"
ALIASES += "".join(f"  a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
SAME = {
    "CRLF": TASK.replace("\n", "\r\n").encode(),
    "byte-order mark": TASK.encode("utf-8-sig"),
    "UTF-16": TASK.encode("utf-16"),
    "capital keys": TASK.replace("source", "Source").replace("classes", "CLASSES").encode(),
    "capital names": TASK.replace("plant: [crop, weed]", "Plant: [CROP, Weed]").encode(),
    "backslashes": TASK.replace("/*", "\\*").encode(),
    "folders for patterns": TASK.replace("/*", "/").encode(),
    "names for ids": TASK.replace("{soil: 0, plant: 1}", "[soil, plant]").encode(),
    "a bare ignore": TASK.replace("[255]", "255").encode(),
    "empty sections": (TASK + "means:\n").encode(),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_that_mean_the_same(farm, form):
    clean = farm.load_task()[0].taxonomy, farm.batches()
    farm.file.write_bytes(SAME[form])
    assert (farm.load_task()[0].taxonomy, farm.batches()) == clean


@pytest.mark.parametrize("name", ["no", "1", "null", "007", "1e3", "on", "grüne Soße"])
def test_a_class_name_stays_as_typed(farm, name):
    farm.file.write_text(TASK.replace("weed", name), "utf-8")
    taxonomy = farm.load_task()[0].taxonomy
    assert (taxonomy.target[2], taxonomy.candidates[1]) == (name, (1, 2))


@pytest.mark.parametrize(
    "colour", ['"#4682B4"', "[70, 130, 180]", '"70,130,180"', "[[70, 130, 180]]"]
)
def test_ways_to_write_a_colour(farm, colour):
    farm.edit("{soil: 0, plant: 1}\n  ignore: [255]", f'{{soil: {colour}, plant: "#00ff00"}}')
    assert task_file.load(str(farm.file)).source.classes.encoding.values == (
        (0x4682B4, 0),
        (0xFF00, 1),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  root: old", "\troot: old", "line 2: .*tabs"),
        ("plant: [crop, weed]", "plant: [crop, weeed]", "Did you mean 'weed'"),
        ("plant: [crop, weed]", "plnat: [crop, weed]", "Did you mean 'plant'"),
        ("root: old", "root:\N{NO-BREAK SPACE}old", "non-breaking"),
        ("shots:", "shot:", "Did you mean 'shots'"),
        ("{soil: 0, plant", "{soils: 0, plant", "'soils' has no target class. Did you mean 'soil'"),
        ("stone: 3", "stone: 3, Soil: 4", "'Soil' is given twice"),
        ("stone: 3", "stone: 2", "2 is listed under both 'weed' and 'stone'"),
        ("stone: 3", 'stone: "#112233"', "ids and colours are mixed"),
        ("stone: 3", "stone: three", "neither an id"),
        (" {soil: 0, plant: 1}", "\n    soil: #112233\n    plant: #445566", "needs quotes"),
        ("images: val/*", "images: *.png", "in quotes"),
        ("images: val/*", "images: Val/*", "no folder .*Val. Did you mean 'val'"),
        ("per_class: 2", "per_class: two", "whole number"),
        ("shots: {per_class: 2}", "", "no shots for 'crop', 'weed', 'stone'"),
        ("images: val/*, labels: val_labels", "images: images/*, labels: labels", "6 evaluation"),
        ("stone: 3", ", ".join(f"c{i}: {i}" for i in range(300, 600)), "limit of 254"),
        ("shots: {per_class: 2}", "means: " + "[" * 600 + "]" * 600, "more than 20 deep"),
        ("shots: {per_class: 2}", ALIASES, "more than 100,000 values"),
        ("shots: {per_class: 2}", "means: &a [*a]", "more than 100,000 values"),
        ("shots:", "#" * 10**6 + "\nshots:", "limit of 1 MB"),
        ("  root: new", "  root: new\n  colours: {soil: [[]]}", "has no value"),
        ("  root: new", "  root: new\n  bands: [0, 1, 2]", "counted from 1"),
        ("per_class: 2", "per_class: " + "9" * 5000, "whole number"),
        ("labels: val_labels/*", "labels: coco.json", "nothing matches .*coco.json"),
        (TASK, "", "expected `key: value` pairs"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(farm, old, new, message):
    farm.edit(old, new)
    with pytest.raises(UserError, match=message):
        farm.load_task()


def test_a_file_in_a_legacy_encoding_is_named(farm):
    farm.file.write_bytes(TASK.replace("weed", "Kräuter").encode("cp1252"))
    with pytest.raises(UserError, match="UTF-8"):
        farm.load_task()


def test_a_renamed_copy_of_a_training_image_is_found_in_val(farm):
    shutil.copy(farm.root / "new/images/4.png", farm.root / "new/val/0.png")
    with pytest.raises(UserError, match=r"1 evaluation .*val/0.png \(as .*images/4.png\)"):
        farm.load_task()


@pytest.mark.parametrize(
    "listing",
    [
        b"/images/1.png /labels/1.png\n3.png,7",
        b"1\n3\n",
        b"\xef\xbb\xbf3.png\r\n\r\n1.PNG",
        b" images\\1.png\t\n./images/3.png\n",
    ],
)
def test_a_list_narrows_a_split(farm, listing):
    (farm.root / "old/some.txt").write_bytes(listing)
    farm.edit("labels: labels/*}\n  classes", "labels: labels/*, list: some.txt}\n  classes")
    assert [example.name for example in farm.load_task()[1].source] == ["1", "3"]


def test_a_description_in_another_file_can_be_merged_and_dropped_from(farm):
    (farm.root / "old/about.yaml").write_text(
        "train: {images: images, labels: labels}\nclasses: [a, b, c, d]"
    )
    use = "source: {use: old/about.yaml, drop: b, merge: {plant: [d, c], soil: a}}\n"
    farm.file.write_text(use + TASK[TASK.index("target:") :])
    task, inventory = farm.load_task()
    assert task.taxonomy.source == ("soil", "plant")
    assert dict(task.source.classes.encoding.values) == {0: 0, 1: 254, 2: 1, 3: 1}
    assert len(inventory.source) == 4
