"""Nothing replaces a file that we did not write, or one that was edited since."""

import errno
import pathlib

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from trees import save

import tada_jax
from tada_jax import UserError, outputs

COMMANDS = {
    "a.png": lambda farm, run, out: tada_jax.check(farm.config(), out),
    "a.html": lambda farm, run, out: tada_jax.write_report(run, out),
    "a-table.csv": lambda farm, run, out: tada_jax.write_report(run, out.with_name("a.html")),
    "a.jax": lambda farm, run, out: tada_jax.export(run, out),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_only_an_untouched_output_is_replaced(trained, tmp_path, name, monkeypatch):
    monkeypatch.setattr("tada_jax.report.samples._embed", lambda x: np.zeros((len(x), 2)))
    (out := tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match=f"{name} would be overwritten"):
        COMMANDS[name](*trained, out)
    assert out.read_text() == "mine"
    out.unlink()
    for _ in range(2):
        COMMANDS[name](*trained, out)
    out.write_bytes(edited := out.read_bytes() + b" ")
    with pytest.raises(UserError, match="was edited"):
        COMMANDS[name](*trained, out)
    assert out.read_bytes() == edited


def test_a_corrected_mask_is_kept_although_it_still_names_us(trained, tmp_path):
    images = trained[0].root / "new/val"
    tada_jax.predict(trained[1], images, tmp_path)
    mask, text = Image.open(tmp_path / "0.png"), PngInfo()
    mask.putpixel((0, 0), 9)
    text.add_text("Software", mask.info["Software"])
    mask.save(tmp_path / "0.png", pnginfo=text)
    with pytest.raises(UserError, match=r"0\.png would be overwritten"):
        tada_jax.predict(trained[1], images, tmp_path)
    assert Image.open(tmp_path / "0.png").getpixel((0, 0)) == 9


def test_an_old_overlay_goes_with_its_mask_unless_it_was_edited(trained, tmp_path):
    images = trained[0].root / "new/val"
    tada_jax.predict(trained[1], images, tmp_path, overlay=True, confidence=True)
    (tmp_path / "1.overlay.png").write_text("with my notes")
    tada_jax.predict(trained[1], images, tmp_path)
    assert sorted(f.name for f in tmp_path.glob("*.png")) == ["0.png", "1.overlay.png", "1.png"]


def test_links_that_lead_in_circles_are_followed_once(trained, tmp_path):
    for name in ("in/sub/a.png", "elsewhere/b.png", "beside.png"):
        save(tmp_path / name, np.zeros((32, 48), np.uint8))
    for link, to in {"loop": "..", "again": ".", "up": "../..", "out": "../../elsewhere"}.items():
        (tmp_path / "in/sub" / link).symlink_to(to)
    tada_jax.predict(trained[1], tmp_path / "in", out := tmp_path / "masks")
    assert {str(f.relative_to(out)) for f in out.rglob("*.png")} == {"sub/a.png", "sub/out/b.png"}


def test_a_full_disk_leaves_the_earlier_file_and_no_fragment(tmp_path, monkeypatch):
    outputs.Outputs([]).write(path := tmp_path / "model.onnx", b"first")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pathlib.Path, "replace", full)
    with pytest.raises(OSError, match="No space"):
        outputs.Outputs([path]).write(path, b"second")
    assert sorted(f.name for f in tmp_path.iterdir()) == [outputs.LIST, "model.onnx"]
    assert path.read_bytes() == b"first"
