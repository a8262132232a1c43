"""Slips in a data set, which `check` and `train` must read rightly or name."""

import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo
from test_files import paletted, turned
from trees import save

import tada_jax
from tada_jax import UserError
from tada_jax.report import pictures
from tada_jax.taxonomy import UNLABELLED


def source_labels(farm):
    return [example.labels() for example in farm.load_task()[1].source]


def mark_by_files(farm):
    for index, name in enumerate(("crop", "weed", "stone"), 1):
        save(farm.root / f"new/marks/{name}/0.png", farm.read("new/labels/0.png") == index)
    farm.edit("per_class: 2", "masks: marks")


def test_a_val_photo_that_differs_only_in_metadata_is_a_leak(farm):
    (note := PngInfo()).add_text("Comment", "labelled on Monday")
    save(farm.root / "new/more/a.png", farm.read("new/val/1.png"), pnginfo=note, compress_level=0)
    save(farm.root / "new/more_labels/a.png", farm.read("new/labels/0.png"))
    farm.edit("  val:", "  labelled: {images: more, labels: more_labels}\n  val:")
    with pytest.raises(UserError, match=r"val/1.png \(as .*more/a.png\)"):
        farm.load_task()


@pytest.mark.parametrize("folder", ["val_labels", "copied"])
def test_the_val_masks_cannot_be_shots(farm, folder):
    shutil.copytree(farm.root / "new/val_labels", farm.root / "new/copied")
    farm.edit("per_class: 2", f"labels: {folder}/*")
    with pytest.raises(UserError, match=r"2 evaluation mask\(s\) would be trained on"):
        farm.load_task()


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("{images: images, labels: labels}", "6 evaluation image"),
        ("{images: val}", "target.test has no `labels`"),
        ("{images: val, labels: val}", "is in colour"),
    ],
)
def test_the_test_split_is_read(farm, split, message):
    farm.edit("  val:", f"  test: {split}\n  val:")
    with pytest.raises(UserError, match=message):
        farm.check()


def test_a_class_that_nothing_teaches_is_refused(farm, tmp_path, capsys):
    for file in farm.root.glob("old/labels/*"):
        save(file, np.where(farm.read(file) == 0, 255, farm.read(file)))
    with pytest.raises(UserError, match="nothing can teach 'soil'"):
        farm.check()
    assert "Look at" not in capsys.readouterr().out
    with pytest.raises(SystemExit, match="nothing can teach 'soil'"):
        farm.train(tmp_path / "run")


def test_one_pixel_cannot_be_two_classes(farm):
    mark_by_files(farm)
    weed = farm.read("new/marks/weed/0.png")
    weed[tuple(np.argwhere(farm.read("new/marks/crop/0.png"))[0])] = True
    save(farm.root / "new/marks/weed/0.png", weed)
    with pytest.raises(UserError, match=r"1 pixel\(s\) as both 'crop' and 'weed'"):
        farm.check()


def test_a_blank_shot_says_that_its_class_is_absent_but_cannot_be_the_only_one(farm):
    mark_by_files(farm)
    save(farm.root / "new/marks/stone/1.png", np.zeros((9, 9), np.uint8))
    farm.check()
    blank = farm.load_task()[1].shots[2]
    assert (blank.example.name, blank.focus) == ("1", 3)
    np.testing.assert_array_equal(blank.declared.labels(), np.full((32, 48), UNLABELLED))
    (farm.root / "new/marks/stone/0.png").unlink()
    with pytest.raises(UserError, match="shots of 'stone' mark no pixel"):
        farm.check()


def test_palettes_that_disagree_are_refused_by_id_and_read_by_colour(farm):
    colours, expected = np.uint8([[0, 0, 0], [0, 200, 0]]), []
    for index in range(4):
        expected.append(labels := farm.read(f"old/labels/{index}.png") == 1)
        order = slice(None, None, -1 if index % 2 else 1)
        save(farm.root / f"old/labels/{index}.png", paletted(labels ^ (index % 2), colours[order]))
    with pytest.raises(UserError, match="palettes disagree: id 0 is #000000 in"):
        farm.load_task()
    farm.edit("{soil: 0, plant: 1}\n  ignore: [255]", '{soil: "#000000", plant: "#00c800"}')
    np.testing.assert_array_equal(source_labels(farm), expected)


def test_labelmes_own_numbers_are_read_by_their_names(farm):
    thing = farm.read("old/labels/0.png") == 1
    for index, name in enumerate(("Pear", "apple")):
        save(farm.root / f"old/{index}_json/label.png", paletted(thing, [[0, 0, 0], [128, 0, 0]]))
        save(farm.root / f"old/{index}_json/img.png", farm.read(f"old/images/{index}.png"))
        (farm.root / f"old/{index}_json/label_names.txt").write_text(f"_background_\r\n{name}\n")
    farm.edit(
        "old\n  train: {images: images/*, labels: labels/*",
        'old\n  train: {images: "*_json/img.png", labels: "*_json/label.png"',
    )
    farm.edit("{soil: 0, plant: 1}", "[soil, apple, pear]")
    farm.edit("plant: [crop, weed]", "{apple: crop, pear: weed}")
    np.testing.assert_array_equal(source_labels(farm), [2 * thing, thing])
    (farm.root / "old/0_json/label_names.txt").write_text("_background_\npeer")
    with pytest.raises(UserError, match="Did you mean 'pear'"):
        source_labels(farm)


@pytest.mark.parametrize(
    ("dtype", "value", "typed"),
    [
        ("i2", -9999, "-9999"),
        ("f4", np.nan, "[255, .nan]"),
        ("f4", np.finfo("f4").min, "-3.4028e38"),
        ("u4", 2**32 - 1, "4294967295"),
    ],
)
def test_values_for_no_data_can_be_ignored(farm, dtype, value, typed):
    expected = source_labels(farm)
    for file in list(farm.root.glob("old/labels/*")):
        labels = farm.read(file).astype(dtype)
        labels[labels == 255] = value
        tifffile.imwrite(file.with_suffix(".tif"), labels)
        file.unlink()
    farm.edit("[255]\ntarget", f"{typed}\ntarget")
    np.testing.assert_array_equal(source_labels(farm), expected)


def test_a_mask_that_was_not_turned_with_its_image_is_named(farm, capsys):
    image, expected = farm.read("old/images/0.png"), source_labels(farm)
    save(farm.root / "old/images/0.png", np.rot90(image, 2), **turned(3))
    farm.check()
    assert "EXIF turns or mirrors" in capsys.readouterr().out
    np.testing.assert_array_equal(source_labels(farm), expected)

    thing = np.pad(np.ones((9, 13), np.uint8), ((2, 21), (3, 32)))
    save(farm.root / "old/labels/0.png", thing)
    save(farm.root / "old/images/0.png", thing * 200, **turned(3))
    with pytest.raises(UserError, match=r"labels/0.png: was drawn without the turn"):
        farm.check()


def test_masks_among_the_photos_are_not_trained_on(trained, farm):
    clean, photos = farm.batches(), farm.root / "new/images"
    for file in list(photos.iterdir()):
        save(file.with_suffix(".bmp"), farm.read(file))
        file.unlink()
    tada_jax.predict(trained[1], photos, photos, overlay=True, confidence=True)
    tada_jax.predict(trained[1], farm.root / "new/val/0.png", photos / "out")
    shutil.copy(farm.root / "new/labels/1.png", photos / "1_mask.png")
    farm.edit("new\n  train: {images: images/*", "new\n  train: {images: images/**/*")
    assert farm.batches() == clean


def test_the_sheet_shows_every_shot(farm, monkeypatch):
    captions, sheet = [], pictures.sheet
    monkeypatch.setattr(
        pictures, "sheet", lambda t, *a: captions.extend(c for c, _ in t) or sheet(t, *a)
    )
    farm.check(data__shots="all")
    names = {f"shot of {name}: {i}" for name in ("crop", "weed", "stone") for i in range(6)}
    assert {caption for caption in captions if "shot" in caption} == names


def test_accents_are_drawn_as_letters():
    def drawn(text):
        ImageDraw.Draw(page := Image.new("L", (20, 20))).text((0, 0), text, 255, pictures._font(13))
        return page.tobytes()

    assert len({drawn(letter) for letter in "äéжλ\uffff"}) == 5
