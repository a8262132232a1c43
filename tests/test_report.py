"""The page, in a real browser, and the tables beside it."""

import csv
import json
import shutil

import numpy as np
import pytest
from markdown_it import MarkdownIt

from tada_jax import cli
from tada_jax.report import formats, pictures

HOSTILE = "=1+<img src=x onerror=alert(1)>|*b*_&{{x}}\\%"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("google-chrome") or shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


def report(*workdirs, out):
    cli.main(["report", "--workdir", *map(str, workdirs), f"--out={out}"])
    return out


def test_two_runs_side_by_side_wide_and_narrow(trained, farm, tmp_path, browser):
    farm.edit("stone: 3", f"'{HOSTILE}': 3")
    for folder in ("val", "val_labels"):
        (farm.root / f"new/{folder}/0.png").rename(farm.root / f"new/{folder}/<b>&amp;.png")
    other = farm.train(tmp_path / "<i>run", "source,resnet_tiny")
    file = report(shutil.copytree(trained[1], tmp_path / "first"), other, out=tmp_path / "r.html")
    results = json.loads((trained[1] / "results.json").read_text())

    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("dialog", events.append)
    page.on("pageerror", events.append)
    page.goto(file.as_uri())
    assert events == [file.as_uri()]
    assert page.locator("#runs tbody th").all_inner_texts() == ["first", "<i>run"]
    marked = page.locator("#iou .inconsistent th").all_inner_texts()
    assert marked == ["crop *", "weed *", "stone *", f"{HOSTILE} *"]
    assert page.locator("#iou .bar").first.inner_text() == f"{results['iou']['soil']:.1f}"
    assert page.locator("figcaption", has_text="<b>&amp;").count() == 1
    assert page.locator(".map").first.locator("path").count() == 3
    assert page.locator(".confusion").first.locator("td").count() == 16
    assert page.locator(".chart").first.locator("polyline").count() == 2
    assert page.locator(".tsne").first.locator("circle").count() > 100
    assert page.locator(".precision td").nth(1).inner_text() == f"{results['recall']['soil']:.1f}"
    best = max(results["images"], key=results["images"].get)
    assert page.locator("figcaption").first.inner_text().startswith(f"{best}, mIoU")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [720] * 16
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width

    header, first, _ = csv.reader((tmp_path / "r-table.csv").read_text().splitlines())
    assert dict(zip(header, first))["mIoU *"] == f"{results['miou_inconsistent']:.1f}"


def test_without_labels_or_without_data_it_shows_what_it_can(farm, tmp_path):
    farm.edit("  val: {images: val/*, labels: val_labels/*}\n", "")
    workdir = farm.train(tmp_path / "run", "source,resnet_tiny")
    text = report(workdir, out=tmp_path / "r.html").read_text()
    assert all(
        part in text for part in ("not scored", "<polyline", "Predictions", "predicted class")
    )
    assert not (tmp_path / "r-table.md").exists()
    shutil.rmtree(farm.root)
    text = report(workdir, out=tmp_path / "r.html").read_text()
    assert all(part in text for part in ("<polyline", "coarse-to-fine", "No images or features"))


def test_scores_that_do_not_compare_are_marked(trained, farm, tmp_path, capsys):
    early = shutil.copytree(trained[1], tmp_path / "early")
    shutil.rmtree(early / "checkpoints/150")
    for file in farm.root.glob("new/val*/0.png"):
        file.unlink()
    cli.main(["evaluate", f"--workdir={early}", f"--config.data_root={farm.root}"])
    assert "is at step 100 of 150" in capsys.readouterr().err
    assert "on different data" in report(trained[1], early, out=tmp_path / "r.html").read_text()
    assert "early (scored at step 100 of 150)" in (tmp_path / "r-table.csv").read_text()


def test_names_stay_text_in_every_table():
    tables = formats.each([["run", HOSTILE], ["[a](b)\n# c", "1.5"]])
    tokens = MarkdownIt("commonmark").enable("table").parse(tables[".md"])
    cells = [[(child.type, child.content) for child in t.children] for t in tokens if t.children]
    assert cells == [[("text", text)] for text in ("run", HOSTILE, "[a](b) # c", "1.5")]
    assert next(csv.reader(tables[".csv"].splitlines())) == ["run", f"'{HOSTILE}"]
    assert tables[".tex"].splitlines()[2::2][:2] == [
        r"run & =1+\textless{}img src=x onerror=alert(1)\textgreater{}\textbar{}{*}b{*}\_\&"
        r"\{\{x\}\}\textbackslash{}\% \\",
        r"{[}a](b) \# c & 1.5 \\",
    ]


def test_the_error_map_marks_only_wrong_labelled_pixels():
    truth, predicted = np.uint8([[0, 1, 254]]), np.uint8([[0, 0, 1]])
    drawn = pictures.errors(np.full((1, 3, 3), 100, np.uint8), truth, predicted, 2)
    assert drawn.tolist() == [[[177] * 3, pictures.WRONG.tolist(), [177] * 3]]
