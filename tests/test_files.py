"""Images and masks as people really save them: the clean result, or the cause."""

import shutil
import unicodedata

import cv2
import numpy as np
import pytest
from PIL import Image
from trees import blocks, save

from tada_jax.data import sizes
from tada_jax.data.annotations.decoders import Binary, Encoding
from tada_jax.data.assets import File
from tada_jax.errors import UserError
from tada_jax.sampling.batches import batch_at
from tada_jax.sampling.streams import Sampling
from tada_jax.taxonomy import PADDING, UNLABELLED

LABELS = blocks(np.random.default_rng(0), [0, 1, 2])
IDS = np.uint8([0, 7, 26])[LABELS]
COLOURS = np.uint8([[0, 0, 0], [128, 64, 128], [0, 0, 142]])
BY_ID = Encoding(((0, 0), (7, 1), (26, 2)), False)
BY_COLOUR = Encoding(((0, 0), (0x804080, 1), (0x00008E, 2)), True)
SMOOTH = cv2.resize(
    np.uint8([[[200, 60, 40], [40, 180, 90]], [[30, 50, 210], [230] * 3]]), (48, 32)
)


def with_alpha(rgb, alpha=255):
    return np.dstack([rgb, np.broadcast_to(np.uint8(alpha), rgb.shape[:2])])


def paletted(indices, colours, **info):
    picture = Image.fromarray(np.uint8(indices))
    picture.putpalette(np.uint8(colours).tobytes())
    picture.info |= info
    return picture


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return {"exif": exif}


def written(folder, pixels, name="a.png", **options):
    if isinstance(pixels, np.ndarray) and pixels.dtype == np.uint16 and pixels.ndim == 3:
        cv2.imwrite(str(folder / name), pixels[..., ::-1])
        return File(str(folder / name))
    return File(str(save(folder / name, pixels, **options)))


CLASS_MASKS = {
    "grey": (BY_ID, IDS),
    "grey as RGB": (BY_ID, np.dstack([IDS] * 3)),
    "grey as RGBA": (BY_ID, with_alpha(np.dstack([IDS] * 3))),
    "grey with alpha": (BY_ID, with_alpha(IDS)),
    "palette of ids": (BY_ID, paletted(IDS, np.random.default_rng(0).integers(256, size=(27, 3)))),
    "optimised grey palette": (BY_ID, paletted(LABELS, [[0] * 3, [7] * 3, [26] * 3])),
    "16-bit": (BY_ID, IDS.astype(np.uint16)),
    "16-bit widened": (BY_ID, IDS * np.uint16(257)),
    "16-bit RGB": (BY_ID, np.dstack([IDS] * 3).astype(np.uint16)),
    "colours": (BY_COLOUR, COLOURS[LABELS]),
    "colours as RGBA": (BY_COLOUR, with_alpha(COLOURS[LABELS])),
    "colours as palette": (BY_COLOUR, paletted(LABELS, COLOURS)),
    "16-bit colours": (BY_COLOUR, COLOURS[LABELS] * np.uint16(257)),
}


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("form", CLASS_MASKS)
def test_class_masks_read_the_same_in_every_form(tmp_path, form, name):
    encoding, pixels = CLASS_MASKS[form]
    np.testing.assert_array_equal(encoding.decode(written(tmp_path, pixels, name)), LABELS)


MARKED = np.uint8(LABELS == 1)
BINARY_MASKS = {
    "0/1": MARKED,
    "0/255": MARKED * 255,
    "1-bit": MARKED > 0,
    "RGB": np.dstack([MARKED * 255] * 3),
    "RGBA": with_alpha(np.dstack([MARKED * 255] * 3)),
    "16-bit": MARKED * np.uint16(65535),
    "palette": paletted(MARKED, [[0, 0, 0], [128, 0, 0]]),
    "inverting palette": paletted(MARKED * 255, np.arange(256)[::-1, None].repeat(3, 1)),
    "palette, white first": paletted(1 - MARKED, [[255] * 3, [0] * 3]),
}
SHOT_MASKS = BINARY_MASKS | {
    "half-transparent red": with_alpha(MARKED[..., None] * np.uint8([255, 0, 0]), MARKED * 128),
    "red": MARKED[..., None] * np.uint8([255, 0, 0]),
    "black on a clear palette entry": paletted(1 - MARKED, [[0] * 3, [255] * 3], transparency=1),
    "red on a clear palette entry": paletted(1 - MARKED, [[255, 0, 0], [9] * 3], transparency=1),
    "some of the black erased": with_alpha(np.dstack([MARKED * 255] * 3), (LABELS != 2) * 255),
    "black paint on a clear layer": with_alpha(np.zeros((32, 48, 3), np.uint8), MARKED * 255),
}


@pytest.mark.parametrize("form", SHOT_MASKS)
def test_shot_masks_read_the_same_in_every_form(tmp_path, form):
    labels = Binary(4).decode(written(tmp_path, SHOT_MASKS[form]))
    np.testing.assert_array_equal(labels, np.where(MARKED, 4, UNLABELLED))


@pytest.mark.parametrize("on", [1, 255])
@pytest.mark.parametrize("form", BINARY_MASKS)
def test_two_class_masks_may_use_1_or_255(tmp_path, form, on):
    labels = Encoding(((0, 0), (on, 1)), False).decode(written(tmp_path, BINARY_MASKS[form]))
    np.testing.assert_array_equal(labels, MARKED)


@pytest.mark.parametrize(
    ("decoder", "pixels", "name", "message"),
    [
        (BY_ID, np.uint8([0, 7, 9])[LABELS], "a.png", "holds 9, which neither"),
        (BY_COLOUR, COLOURS[LABELS] // 2, "a.png", "holds #000047, #402040, which neither"),
        (BY_ID, IDS, "a.jpg", "is a JPEG"),
        (Binary(0), MARKED * 255, "a.jpeg", "is a JPEG"),
        (BY_ID, cv2.GaussianBlur(IDS, (3, 3), 0), "a.png", "smoothed"),
        (BY_COLOUR, cv2.resize(COLOURS[LABELS], (96, 64)), "a.png", "smoothed"),
        (BY_COLOUR, COLOURS[LABELS], "a.webp", "lossily"),
        (Binary(0), LABELS, "a.png", "two classes.*shots.labels"),
        (Binary(0), COLOURS[LABELS], "a.png", "two classes"),
        (Binary(0), with_alpha(COLOURS[LABELS], (LABELS > 0) * 255), "a.png", "two classes"),
        (BY_ID, cv2.GaussianBlur(IDS, (0, 0), 1.5), "a.png", "smoothed"),
        (
            BY_ID,
            cv2.GaussianBlur(np.pad(np.full((20, 30), 255, "u1"), 6), (5, 5), 0),
            "a.png",
            "smoothed",
        ),
        (BY_ID, np.int16([0, 7, -9999])[LABELS], "a.tif", "holds -9999, which neither"),
        (BY_ID, COLOURS[LABELS], "a.png", "is in colour"),
    ],
)
def test_a_bad_mask_is_named_with_its_cause(tmp_path, decoder, pixels, name, message):
    with pytest.raises(UserError, match=f"{name}: .*{message}"):
        decoder.decode(written(tmp_path, pixels, name))


GREY = np.dstack([SMOOTH[..., 0]] * 3)


@pytest.mark.parametrize(
    ("pixels", "name", "options", "expected"),
    [
        *((SMOOTH, f"a.{end}", {}, SMOOTH) for end in ("JPG", "jpeg", "tif", "webp", "bmp")),
        (SMOOTH[..., 0], "a.png", {}, GREY),
        (SMOOTH[..., 0] * np.uint16(257), "a.png", {}, GREY),
        (SMOOTH * np.uint16(257), "a.png", {}, SMOOTH),
        (SMOOTH * np.uint16(257), "a.tif", {}, SMOOTH),
        (with_alpha(SMOOTH), "a.png", {}, SMOOTH),
        (Image.fromarray(SMOOTH).convert("CMYK"), "a.jpg", {}, SMOOTH),
        (Image.fromarray(SMOOTH).convert("CMYK"), "a.tif", {}, SMOOTH),
        *(
            (np.rot90(SMOOTH), f"a.{end}", turned(6), SMOOTH)
            for end in ("jpg", "png", "tif", "webp")
        ),
        (np.rot90(SMOOTH, 2), "a.jpg", turned(3), SMOOTH),
    ],
)
def test_images_read_the_same_in_every_form(tmp_path, pixels, name, options, expected):
    file = written(tmp_path, pixels, name, **options)
    assert file.size() == (48, 32)
    assert np.abs(file.image() - expected.astype(int)).mean() < 4


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_image_is_an_error(tmp_path, name, kept):
    file = written(
        tmp_path, np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype="u1"), name
    )
    whole = file.read()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(UserError, match=f"{name}: cannot be read"):
        file.image()


def test_an_image_over_the_limit_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 10000 9000 255 ")
    with pytest.raises(UserError, match="limit of 80 megapixels"):
        File(str(tmp_path / "huge.pgm")).image()


def test_clutter_is_passed_over(farm):
    clean = farm.batches()
    for name in (
        ".DS_Store",
        "._0.png",
        "Thumbs.db",
        "notes.txt",
        "__MACOSX/._0.png",
        "__MACOSX/0.png",
    ):
        for folder in ("old/images", "old/labels", "new/images"):
            (farm.root / folder / name).parent.mkdir(exist_ok=True)
            (farm.root / folder / name).write_text("not a picture")
    farm.edit("images/*, labels: labels/*", "images/**/*, labels: labels/**")
    assert farm.batches() == clean


def test_names_pair_across_accents_case_spaces_and_extensions(farm):
    clean, old = farm.batches(), farm.root / "old [v2] é"
    (farm.root / "old").rename(old)
    farm.edit("root: old", f'root: "{old.name}"')
    (old / "images/3.png").rename(old / "images/Zoë à.1.PNG")
    (old / "labels/3.png").rename(old / unicodedata.normalize("NFD", "labels/zoë à.1.png"))
    assert farm.batches() == clean


def test_images_and_masks_may_share_a_folder(farm):
    clean = farm.batches()
    for mask in (farm.root / "old/labels").iterdir():
        mask.rename(farm.root / f"old/images/{mask.stem}_mask.png")
    farm.edit("labels: labels/*}\n  classes", "labels: images/*_mask.png}\n  classes")
    assert farm.batches() == clean


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("labels", "2 image.* no label file.*1.png, .*2.png"),
        ("images", "2 label.* no image.*1.png"),
    ],
)
def test_unpaired_files_are_counted_and_named(farm, folder, message):
    for name in ("1.png", "2.png"):
        (farm.root / "old" / folder / name).unlink()
    with pytest.raises(UserError, match=message):
        farm.load_task()


def test_two_images_of_one_name_are_refused(farm):
    shutil.copy(farm.root / "old/images/0.png", farm.root / "old/images/0.jpg")
    with pytest.raises(UserError, match="have the same name"):
        farm.load_task()


def test_a_mask_of_another_shape_is_refused(farm):
    save(farm.root / "old/labels/0.png", farm.read("old/labels/0.png").T)
    with pytest.raises(UserError, match=r"0\.png: is 32x48, another shape"):
        farm.batches()


def test_portrait_images_narrower_than_the_crop_are_padded(farm):
    for index in range(4):
        for folder in ("images", "labels"):
            name = f"old/{folder}/{index}.png"
            save(farm.root / name, farm.read(name)[: 32 - index, :16])
    streams = farm.streams(["source"], Sampling((48, 32), (48, 32)))
    labels = batch_at(streams, 0, 0, 8, 32)["source"].labels
    assert (labels[:, :, 29:] == PADDING).all()
    assert (labels[:, :, :28] != PADDING).all()


def test_any_images_fit_a_few_shapes_with_little_stretch():
    originals = np.random.default_rng(0).integers(200, 4000, (3000, 2)).tolist()
    fitted = [sizes.fit(tuple(original), (1024, 512)) for original in originals]
    assert len(set(fitted)) <= 13
    for (width, height), (w, h) in zip(originals, fitted):
        assert w * h == pytest.approx(1024 * 512, rel=0.01)
        assert not 0.25 < width / height < 16 or 0.83 < w / h * height / width < 1.2
    for paper in ((1914, 1052), (1280, 760), (1440, 720)):
        assert sizes.fit(paper, (1280, 720)) == (1280, 720)
