"""One picture and one mask, through every format, depth, layout and rotation."""

import cv2
import imagecodecs
import netpbmfile
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from trees import blocks, photo, save

from tada_jax.data import contents, scenes
from tada_jax.data.annotations.decoders import Binary, Encoding
from tada_jax.data.assets import File
from tada_jax.data.colours import Reading
from tada_jax.data.examples import Example, measure_range
from tada_jax.errors import UserError
from tada_jax.taxonomy import UNLABELLED

RNG = np.random.default_rng(0)
LABELS = blocks(RNG, [0, 1, 2])
PICTURE = photo(RNG, LABELS)
PICTURE[:3, :3], PICTURE[-3:, -3:] = 1, 254
IDS = Encoding(((0, 0), (1, 1), (2, 2)), False)
# Each type's factor on 8 bits.
DEPTHS = {"u1": 1, "u2": 257, "i2": 16, "u4": 257, "i4": 1, "f2": 1 / 255, "f4": 1 / 255, "f8": 1}


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def stored(pixels, orientation):
    """What Pillow would turn into `pixels`."""
    undone = Image.fromarray(np.arange(pixels[..., 0].size, dtype="i4").reshape(pixels.shape[:2]))
    undone.info["exif"] = exif({6: 8, 8: 6}.get(orientation, orientation)).tobytes()
    return pixels.reshape(-1, pixels.shape[2])[np.asarray(ImageOps.exif_transpose(undone))]


def write_tiff(path, pixels, rng):
    orientation, planar = int(rng.integers(1, 9)), rng.random() < 0.5 and pixels.shape[2] > 1
    pixels, colour = stored(pixels, orientation), pixels.shape[2] == 3
    options = {
        "photometric": rng.choice(["rgb", "minisblack"]) if colour else "minisblack",
        "planarconfig": ("separate" if planar else "contig") if colour else None,
        "compression": rng.choice([None, "lzw", "zlib", "zstd", "lzma", "packbits"]),
        "tile": (16, 16) if rng.random() < 0.5 else None,
        "byteorder": rng.choice(["<", ">"]),
        "bigtiff": rng.random() < 0.3,
        "extratags": [(274, "H", 1, orientation)],
    }
    if options["photometric"] == "rgb" and rng.random() < 0.5:  # infrared, or true alpha
        pixels = np.dstack([pixels, pixels[..., :1] // 2 + 1]).astype(pixels.dtype)
        options["extrasamples"] = [rng.choice(["unspecified", "assocalpha", "unassalpha"])]
    tifffile.imwrite(path, np.moveaxis(pixels, 2, 0) if planar else pixels.squeeze(), **options)
    return File(str(path))


@pytest.mark.parametrize("depth", DEPTHS)
def test_any_tiff_reads_back(tmp_path, depth):
    rng, factor = np.random.default_rng(list(depth.encode())), DEPTHS[depth]
    for _ in range(24):
        picture = PICTURE[..., : rng.choice([1, 3])]
        file = write_tiff(tmp_path / "a.tif", (picture * float(factor)).astype(depth), rng)
        assert file.size() == (48, 32)
        assert np.abs(file.image() - picture.astype(int)).max() <= (depth == "i2")
        mask = LABELS[..., None].repeat(picture.shape[2], 2).astype(depth)
        np.testing.assert_array_equal(IDS.decode(write_tiff(tmp_path / "m.tif", mask, rng)), LABELS)


OPTIONS = {"png": {}, "webp": {"lossless": True}, "jpg": {"quality": 100, "subsampling": 0}}
OPTIONS |= {
    "avif": {"quality": 100, "subsampling": "4:4:4"},
    "heic": {"quality": -1, "chroma": 444},
}


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", OPTIONS)
def test_any_rotation_reads_back(tmp_path, suffix, orientation):
    def written(name, pixels):
        options = OPTIONS[suffix] | {"exif": exif(orientation).tobytes()}
        return File(str(save(tmp_path / name, stored(pixels, orientation).squeeze(), **options)))

    file, exact = written(f"a.{suffix}", PICTURE), suffix in ("png", "webp")
    assert file.size() == (48, 32)
    assert np.abs(file.image() - PICTURE.astype(int)).max() <= (0 if exact else 5)
    if exact:
        np.testing.assert_array_equal(IDS.decode(written(f"m.{suffix}", LABELS[..., None])), LABELS)


WRITERS = {
    "png": (imagecodecs.imwrite, ("u1", "u2")),
    "ppm": (netpbmfile.imwrite, ("u1", "u2")),
    "bmp": (save, ("u1",)),
    "jp2": (save, ("u1",)),
}


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize(("suffix", "depth"), [(s, d) for s in WRITERS for d in WRITERS[s][1]])
def test_the_other_formats_read_back(tmp_path, suffix, depth, bands):
    write, picture = WRITERS[suffix][0], PICTURE[..., :bands]
    write(path := tmp_path / f"a.{suffix}", picture.astype(depth).squeeze() * DEPTHS[depth])
    np.testing.assert_array_equal(File(str(path)).image(), picture.repeat(3 // bands, 2))
    write(path, np.dstack([LABELS] * bands).astype(depth).squeeze())
    np.testing.assert_array_equal(IDS.decode(File(str(path))), LABELS)


def test_a_gif_reads_back(tmp_path):
    colours = np.uint8([[0, 0, 0], [200, 10, 10], [10, 10, 200]])
    file = File(str(save(tmp_path / "a.gif", colours[LABELS])))
    np.testing.assert_array_equal(file.image(), colours[LABELS])
    by_colour = Encoding(((0, 0), (0xC80A0A, 1), (0x0A0AC8, 2)), True)
    np.testing.assert_array_equal(by_colour.decode(file), LABELS)


def tiff(folder, pixels, name="a.tif", **options):
    tifffile.imwrite(folder / name, pixels, **options)
    return File(str(folder / name))


GREY = np.tile(np.linspace(0, 1, 48), (32, 1))
SPOILT = {
    "thermal": lambda x: np.uint16(7760 + 160 * x),
    "below zero": lambda x: np.int16(-900 + 500 * x),
    "kelvin": lambda x: np.float32(280 + 20 * x),
    "a hot pixel": lambda x: np.uint16(
        np.where(np.arange(x.size).reshape(x.shape) == 99, 6e4, 4e3 * x)
    ),
    "no data": lambda x: np.float32(np.where(np.arange(32)[:, None] < 6, -9999, 0.01 + x / 100)),
    "NaN": lambda x: np.float32(np.where(np.arange(32)[:, None] < 6, np.nan, 900 + 9 * x)),
    "a black border": lambda x: np.uint16(np.where(np.arange(32)[:, None] < 6, 0, 7760 + 160 * x)),
}


@pytest.mark.parametrize("form", SPOILT)
def test_deep_images_keep_their_contrast_by_one_scaling(tmp_path, form):
    halves = [tiff(tmp_path, SPOILT[form]((GREY + i) / 2), f"{i}.tif") for i in (0, 1)]
    reading = Reading(range=measure_range([Example("", file) for file in halves]))
    for index, file in enumerate(halves):
        np.testing.assert_allclose(
            file.image(reading)[8:, :, 0], (GREY + index)[8:] * 127.5, atol=8
        )


@pytest.mark.parametrize("dtype", [bool, "u1"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_a_mask_is_its_stored_values_however_it_is_shown(tmp_path, dtype, photometric):
    file = tiff(tmp_path, (LABELS == 1).astype(dtype), photometric=photometric)
    np.testing.assert_array_equal(IDS.decode(file), LABELS == 1)
    np.testing.assert_array_equal(Binary(0).decode(file) == 0, LABELS == 1)


def test_a_white_is_zero_image_is_shown_as_meant(tmp_path):
    file = tiff(tmp_path, 255 - PICTURE[..., 0], photometric="miniswhite")
    np.testing.assert_array_equal(file.image()[..., 0], PICTURE[..., 0])


def test_a_stack_is_refused_and_a_pyramid_is_one_image(tmp_path):
    with pytest.raises(UserError, match="holds 5 pages"):
        tiff(tmp_path, np.stack([LABELS] * 5)).image()
    frames = [Image.fromarray(PICTURE // k) for k in (1, 2, 3)]
    for name in ("b.tif", "b.gif", "b.png"):
        save(tmp_path / name, frames[0], save_all=True, append_images=frames[1:])
        with pytest.raises(UserError, match="holds 3 pages"):
            File(str(tmp_path / name)).image()
    for flag in (0, 1):
        with tifffile.TiffWriter(tmp_path / "c.tif") as writer:
            writer.write(PICTURE, metadata=None)
            writer.write(PICTURE[::2, ::2], subfiletype=flag, metadata=None)
        np.testing.assert_array_equal(File(str(tmp_path / "c.tif")).image(), PICTURE)


@pytest.mark.parametrize("options", [{"planarconfig": "separate"}, {"imagej": True}])
def test_the_description_chooses_among_many_bands(tmp_path, options):
    bands = np.moveaxis(np.dstack([PICTURE // 2, PICTURE, PICTURE[..., :2] // 3]), 2, 0)
    file = tiff(tmp_path, bands, **options)
    with pytest.raises(UserError, match=r"has 8 bands.*`bands: \[3, 2, 1\]`"):
        file.image()
    np.testing.assert_array_equal(file.image(Reading((6, 5, 4))), PICTURE[..., ::-1])
    with pytest.raises(UserError, match="asks for number 9"):
        file.image(Reading((9,)))


def test_a_soft_brush_counts_to_half_and_a_blank_layer_marks_nothing(tmp_path):
    soft = cv2.GaussianBlur(np.pad(np.full((16, 20), 255, np.uint8), 8), (0, 0), 1.5)
    white = np.full((*soft.shape, 3), 255, np.uint8)
    for pixels in (soft, np.dstack([white, soft]), np.dstack([soft, 0 * soft, 0 * soft])):
        labels = Binary(0).decode(File(str(save(tmp_path / "a.png", pixels))))
        np.testing.assert_array_equal(labels == 0, soft > 127)
    clear = File(str(save(tmp_path / "a.png", np.dstack([white // 255, 0 * soft]))))
    for decoder in (Binary(0), Encoding(IDS.values, False, partial=True)):
        assert (decoder.decode(clear) == UNLABELLED).all()


def test_a_picture_is_known_by_its_pixels_in_any_file_and_any_way_up(tmp_path):
    def content(pixels, name="a.png", **options):
        return contents.of_image(File(str(save(tmp_path / name, pixels, **options))))

    plain = content(PICTURE)
    assert content(PICTURE, "a.tif") == content(np.rot90(PICTURE), exif=exif(6)) == plain
    turned = [content(stored(PICTURE, orientation)) for orientation in range(1, 9)]
    assert {own.digest for own in turned} == {plain.digest}
    assert len({own.orientation for own in turned}) == 8
    edited = PICTURE.copy()
    edited[9, 9, 2] ^= 1
    assert content(edited).digest != plain.digest


def test_exif_that_is_cut_short_is_passed_over(tmp_path):
    for name in ("a.jpg", "a.png", "a.webp"):
        for length in (8, 12, 17):
            save(tmp_path / name, PICTURE, exif=exif(6).tobytes()[:length])
            assert File(str(tmp_path / name)).size() == (48, 32)
            assert File(str(tmp_path / name)).image().shape == (32, 48, 3)


def test_a_video_is_called_one(tmp_path):
    (tmp_path / "a.MP4").write_bytes(b"\0\0\0\x18ftypmp42" + bytes(99))
    with pytest.raises(UserError, match="is a video"):
        File(str(tmp_path / "a.MP4")).image()


@pytest.mark.parametrize("look", scenes.LOOKS)
def test_a_scene_is_what_it_says_before_it_is_painted(look):
    scene = scenes.Scene(f"{look}/train/0")
    with scene.header() as picture:
        assert scene.is_deep() == picture.is_deep
    assert scene.size() == scene.image().shape[1::-1]
