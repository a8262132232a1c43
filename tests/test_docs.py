"""Runs every example of the README and the docs, with networks, sizes and steps made tiny."""

import importlib
import importlib.metadata
import json
import re
import shlex
import subprocess
import sys
import tomllib

import downloads
import numpy as np
import pytest
import yaml
from trees import ROOT, TINY, Farm, blocks, photo, save

import tada_jax
from benchmarks import comparison, ladder, loop, suggestions
from tada_jax import cli, methods, recipes
from tada_jax.config import loading
from tada_jax.config.settings import FIELDS
from tada_jax.data.annotations import labelme
from tada_jax.data.cache import cache_home
from tada_jax.errors import Problems
from tada_jax.task import description, task_file

# Pages that build on each other's files, in order.
STORIES = [["docs/tutorial.md", "docs/using.md", "docs/workdir.md", "docs/api.md", "README.md"]]
PAGES = [f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md"))]
STORIES += [[page] for page in PAGES if page not in STORIES[0]]
SMALLER = {
    "suite": "--seeds 0 --variants source --tasks camvid_kitti --config camvid_kitti",
    "comparison": "",
    "ladder": "--seeds 0 --tasks demo",
    "suggestions": "--seeds 0 --tasks data/task.yaml",
    "loop": "--tasks data/task.yaml",
    "exports": "--workdir tiny --images photos --rounds 1 --count 1",
    "performance": "--small --only methods",
    "methods": "--model dinov2_tiny --crop 32 --rounds 1 --methods target",
    "step": "--model resnet_tiny --crop 32 --rounds 1 --forms jax",
    "workflow": "--config demo:source --size 64 32 --source 4 --val 2 --classes 6 --steps 2",
}


def examples(page):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    return [(language, code) for language, code in found if language != "text"]


def tiny_config(name, overrides=None):
    loaded = loading.load_config(name, overrides)
    family = "dinov2_tiny" if "dinov2" in loaded.model.name else "resnet_tiny"
    smaller = TINY | {"model.name": family, "steps": 2}
    smaller |= {} if methods.reads_features(loaded.method.name) else {"model.head": "plain"}
    smaller |= {"data.labelled": 1} if loaded.data.labelled else {}
    smaller |= {"method.rounds": 1, "method.region": False} if "rounds" in loaded.method else {}
    return loading.override(loaded, smaller)


def tutorial_files(root):
    rng = np.random.default_rng(0)
    save(root / "greenhouse/labels/0001.png", labels := blocks(rng, [0, 1]))
    save(root / "greenhouse/images/0001.jpg", photo(rng, labels))
    save(root / "field/val_labels/c31.png", labels := blocks(rng, range(4)))
    save(root / "field/val/c31.jpg", photo(rng, labels))
    save(root / "field/images/a17.jpg", photo(rng, labels := blocks(rng, range(4))))
    save(root / "photos/a.jpg", photo(rng, labels))
    save(root / "photos/b.jpg", photo(rng, blocks(rng, range(4))))
    save(root / "field/images/b02.jpg", photo(rng, blocks(rng, range(4))))
    Farm(root / "data")
    save(root / "data/new/labels/6.png", soil := blocks(rng, [0]))  # never a shot, so suggested
    save(root / "data/new/images/6.png", photo(rng, soil))
    drawn = labelme.write(labels, ("soil", "crop", "weed", "stone"), 0, "a.jpg")
    (root / "photos/a.json").write_text(json.dumps(drawn))
    for index, name in enumerate(("crop", "weed", "stone"), 1):
        save(root / f"field/shots/{name}/a17.png", labels == index)


def in_this_process(*arguments):
    cli.main(list(map(str, arguments)))
    return {"whole": 1.0}


def shell(words, monkeypatch):
    match words:
        case ["tada", *arguments] | ["python", "run.py", *arguments]:
            cli.main(arguments)
        case ["python", "-m", module, *arguments]:
            smaller = SMALLER[module.removeprefix("benchmarks.")].split()
            if module.endswith("exports"):
                tada_jax.train(tiny_config("camvid_kitti:source", {"data_root": "data"}), "tiny")
            monkeypatch.setattr(sys, "argv", [module, *arguments, *smaller])
            importlib.import_module(module).main()
        case ["make", *targets]:  # for real, these would install, and run this very test
            subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True)
        case ["pip", "install", *packages]:  # test_install.py installs
            ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            known = {".": ours["optional-dependencies"]}
            known["jax"] = importlib.metadata.metadata("jax").get_all("Provides-Extra")
            for name, *extras in (re.findall(r"[\w.]+", package) for package in packages):
                assert set(extras) <= set(known[name])
        case _:
            pytest.fail(f"no way to run {words}")


def marked(story):
    exports = {"docs/using.md", "docs/performance.md"} & set(story)
    return pytest.param(story, id=story[0], marks=[pytest.mark.onnx] if exports else [])


@pytest.mark.parametrize("story", [marked(story) for story in STORIES if examples(story[0])])
def test_the_examples_run(story, tmp_path, monkeypatch, request):
    if request.node.get_closest_marker("onnx"):
        pytest.importorskip("jax2onnx")
    tutorial_files(tmp_path)
    downloads.build(tmp_path / "data")
    downloads.camvid_and_kitti(tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(methods, "METHODS", dict(methods.METHODS))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_home().parent))  # a benchmark moves it
    monkeypatch.setattr(tada_jax, "load_config", tiny_config)
    monkeypatch.setattr(comparison, "TABLES", {k: v[:1] for k, v in comparison.TABLES.items()})
    monkeypatch.setattr(ladder, "RUNGS", dict([*ladder.RUNGS.items()][:2]))
    monkeypatch.setattr(suggestions, "DRAWS", 1)
    monkeypatch.setattr(loop, "DRAWN", 1)
    monkeypatch.setattr(loop, "command", in_this_process)

    for language, code in (example for page in story for example in examples(page)):
        if named := re.match(r"# (\w+\.(py|yaml))\n", code):
            (tmp_path / named[1]).write_text(code)
        elif language == "python":
            exec(code, {})
        elif language == "yaml" and "shots:" in code:
            (tmp_path / "whole.yaml").write_text(code)
            assert task_file.load("whole.yaml").taxonomy.target == ("soil", "crop", "stone", "weed")
        elif language == "yaml":  # a part of a task
            fields, problems = yaml.load(code, yaml.BaseLoader), Problems()
            fields = fields.get("target") or fields | {"classes": ["a"]}
            domain = description.parse(fields, "target", tmp_path / "x.yaml", None, problems)
            assert (problems.found, domain.has_labels("train")) == ([], True)
        else:
            assert language == "sh"
            for line in code.splitlines():
                shell(shlex.split(line, comments=True), monkeypatch)


def test_every_setting_variant_and_name_is_documented_and_every_link_leads_somewhere():
    text = {page: (ROOT / page).read_text() for page in ["README.md", *PAGES]}
    named = set(re.findall(r"`([\w.]+)[`(]", "".join(text.values())))
    assert {*FIELDS, *recipes.variants(), *tada_jax.__all__} - named == set()
    for page, content in text.items():
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", content):
            file = (ROOT / page).parent / path if path else ROOT / page
            assert file.exists(), (page, path)
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
