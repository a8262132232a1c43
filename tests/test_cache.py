import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from trees import ROOT, save

from tada_jax.data import contents
from tada_jax.data.assets import Asset
from tada_jax.data.cache import Entry
from tada_jax.errors import UserError


def test_the_cache_is_lossless_and_decodes_once(farm, tmp_path, monkeypatch, capsys):
    uncached = farm.batches(data__cache="off")
    files = sorted(farm.root.rglob("*"))
    assert farm.batches(data__cache=tmp_path / "cache") == uncached
    assert " MB" in capsys.readouterr().out
    assert sorted(farm.root.rglob("*")) == files

    monkeypatch.setattr(Asset, "image", None)
    monkeypatch.setattr(Asset, "mask", None)
    monkeypatch.setattr(contents, "_identify", None)
    moved = (tmp_path / "cache").rename(tmp_path / "moved")
    assert farm.batches(data__cache=moved) == uncached


def test_changed_files_and_descriptions_are_noticed(farm, tmp_path):
    cache = tmp_path / "cache"
    seen, count = {farm.batches(data__cache=cache)}, len(list(cache.iterdir()))

    def assert_noticed():
        batches = farm.batches(data__cache=cache)
        assert batches == farm.batches(data__cache="off")
        assert batches not in seen
        seen.add(batches)

    for name in ("old/images/0.png", "old/labels/1.png"):
        save(farm.root / name, farm.read(name)[::-1])
        assert_noticed()
    assert len(list(cache.iterdir())) == count  # outdated entries do not pile up
    farm.edit("{soil: 0, plant: 1}", "{soil: 1, plant: 0}")
    assert_noticed()


def test_two_runs_may_build_at_once(farm, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda _: farm.batches(data__cache=tmp_path / "cache"), range(3))
    assert set(results) == {farm.batches(data__cache="off")}


BUILD = """
import sys, time
from pathlib import Path
import numpy as np
from tada_jax.data import cache
from tada_jax.task import task_file

def half(file, array):
    file.write(b"\\x93NUMPY"), file.flush(), time.sleep(60)

store = cache.Cache(Path(sys.argv[2]))
examples = task_file.load(sys.argv[1]).source.examples("train", True)
store.build(store.images(examples[:2], (48, 32)))
np.save = half
store.build(store.labels(examples, (48, 32)))
"""


def test_a_build_killed_in_the_middle_of_a_write_is_finished_later(farm, tmp_path):
    cache = tmp_path / "cache"
    with subprocess.Popen([sys.executable, "-c", BUILD, farm.file, cache], cwd=ROOT) as process:
        while process.poll() is None and not (
            len(list(cache.glob("*.npy"))) == 2 and any(cache.glob("*.part"))
        ):
            time.sleep(0.05)
        process.kill()
    assert any(cache.glob("*.part"))
    assert farm.batches(data__cache=cache) == farm.batches(data__cache="off")


def test_a_cache_that_will_not_fit_is_refused_before_decoding(farm, tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    monkeypatch.setattr(Entry, "make", None)
    with pytest.raises(UserError, match=r"it needs .* --config\.data\.cache=off"):
        farm.batches(data__cache=tmp_path / "cache")


@pytest.mark.parametrize(
    "damage",
    [
        lambda f: f.unlink(),
        lambda f: f.write_bytes(f.read_bytes()[:200]),
        lambda f: f.write_text(""),
    ],
)
def test_a_run_outlives_its_cache(farm, tmp_path, damage):
    load = farm.streams(data__cache=tmp_path / "cache")["source"].images[0]
    for file in (tmp_path / "cache").iterdir():
        damage(file)
    np.testing.assert_array_equal(load(), farm.read("old/images/0.png"))
    assert farm.batches(data__cache=tmp_path / "cache") == farm.batches(data__cache="off")
