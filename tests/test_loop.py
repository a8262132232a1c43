"""The loop of drawing, training, looking and correcting: `quick`, its cache, and `suggest`."""

import dataclasses
import json
import os
import shutil

import jax
import numpy as np
import pytest
from PIL import Image
from trees import blocks, logged, photo, save

import tada_jax
from tada_jax import cli, models
from tada_jax.data.annotations import labelme
from tada_jax.data.cache import Cache
from tada_jax.inference import doubt, feature_cache
from tada_jax.inference.feature_cache import FeatureCache
from tada_jax.models.compute import Compute
from tada_jax.sampling.streams import Sampling
from tada_jax.sampling.tile_views import TileViewer
from tada_jax.taxonomy import UNLABELLED

CLASSES = ("soil", "crop", "weed")
MODEL = models.build_network("dinov2_tiny", 3, Compute(), "pixels")
QUICK = {"steps": 40, "batch": 4, "data.crop": 28, "data.target_size": "84,56"}


@pytest.fixture
def computed(monkeypatch):
    """The images that have gone through a backbone."""
    seen, real = [], feature_cache._levels

    def counting(model):
        return lambda variables, image: seen.append(image) or real(model)(variables, image)

    monkeypatch.setattr(feature_cache, "_levels", counting)
    return seen


class Album:
    """Six photos, the first of them drawn on, and one more to score."""

    def __init__(self, root):
        self.root, rng = root, np.random.default_rng(0)
        self.truth = [blocks(rng, range(3), (64, 96), 32) for _ in range(7)]
        for index, labels in enumerate(self.truth):
            save(root / ("photos" if index < 6 else "val") / f"{index}.png", photo(rng, labels))
        save(root / "val_labels/6.png", self.truth[6])
        self.draw(0)
        target = {"train": {"images": "photos/*"}, "classes": CLASSES, "background": "soil"}
        target |= {"val": {"images": "val/*", "labels": "val_labels/*"}}
        task = {"target": target, "shots": {"labels": "photos/*.json"}}
        (root / "task.yaml").write_text(json.dumps(task))

    def draw(self, index):
        drawn = labelme.write(self.truth[index], CLASSES, 0, f"{index}.png")
        (self.root / f"photos/{index}.json").write_text(json.dumps(drawn))

    def train(self, name, **settings):
        settings = (
            QUICK | {"task": self.root / "task.yaml", "data.cache": self.root / "cache"} | settings
        )
        config = tada_jax.load_config("custom:quick,dinov2_tiny", settings)
        return tada_jax.train(config, self.root / name)


@pytest.fixture
def album(tmp_path):
    return Album(tmp_path)


def test_once_round_the_loop_each_photo_goes_through_the_backbone_once(album, computed):
    root, few = album.root, {"data.cells": 200}
    assert album.train("first", **few)["miou"] > 70
    assert len(computed) == 4  # the shot, two unlabelled photos and the scored one

    (best, other) = tada_jax.suggest(root / "first", root / "next", count=2)
    assert len(computed) == 7
    assert {file.name for file in (root / "next").glob("[!.]*")} == {
        f"{name}.{ending}" for name in (best, other) for ending in ("png", "json")
    }
    assert "0" not in (best, other)
    assert (root / f"next/{best}.png").read_bytes() == (root / f"photos/{best}.png").read_bytes()
    assert json.loads((root / f"next/{best}.json").read_text())["imagePath"] == f"{best}.png"

    (root / f"next/{best}.json").rename(root / f"photos/{best}.json")
    assert album.train("second", **few)["miou"] > 70
    assert json.loads((root / "second/shots.json").read_text())["weed"] == ["0", best]
    assert len(computed) == 7
    assert best not in tada_jax.suggest(root / "first", root / "all", count=9)


def test_the_cache_changes_no_weight_and_hardly_the_score(album):
    cold, warm = album.train("cold"), album.train("warm")
    without = album.train("off", **{"data.cache": "off"})
    assert cold == warm
    assert cold["miou"] == pytest.approx(without["miou"], abs=0.2)
    kept, off = (tada_jax.Predictor.load(album.root / name).variables for name in ("warm", "off"))
    jax.tree.map(np.testing.assert_array_equal, kept, off)


def test_the_validation_curve_ends_at_the_score_and_leaves_training_alone(album):
    results = album.train("watched", val_points=4)
    album.train("unwatched", val_points=0)
    watched, unwatched = (logged(album.root / name) for name in ("watched", "unwatched"))
    curve = {row["step"]: row.pop("val_miou") for row in watched if "val_miou" in row}
    assert (list(curve), watched) == ([10, 20, 30, 40], unwatched)
    assert curve[10] != curve[40] == pytest.approx(results["miou"])
    assert "Validation mIoU, estimated" in tada_jax.write_report(album.root / "watched").read_text()


def test_suggest_replaces_nothing_of_the_users(album):
    root = album.root
    album.train("run")
    (name,) = tada_jax.suggest(root / "run", root / "next", count=1)
    corrected = root / f"next/{name}.json"
    corrected.write_text(corrected.read_text() + " ")
    before = {file: file.read_bytes() for file in root.glob("[np]*/*")}
    for out, reason in {"next": "would be overwritten", "photos": "holds training images"}.items():
        with pytest.raises(SystemExit, match=reason):
            cli.main(["suggest", f"--workdir={root}/run", f"--out={root}/{out}"])
    assert {file: file.read_bytes() for file in root.glob("[np]*/*")} == before

    with pytest.raises(tada_jax.UserError, match="count must be 1 or more"):
        tada_jax.suggest(root / "run", root / "none", count=0)
    for index in range(5):
        album.draw(index)
    (root / "photos/5.json").write_text('{"shapes": []}')
    shutil.copy(root / "photos/2.png", root / "photos/copy.png")
    with pytest.raises(tada_jax.UserError, match="has a shot already"):
        tada_jax.suggest(root / "run", root / "none")


def test_photos_of_one_name_keep_their_folders_and_serve_as_shots_in_place(album, capsys):
    root, task = album.root, album.root / "task.yaml"
    for index in range(6):
        os.renames(root / f"photos/{index}.png", root / f"plots/{index}/rgb.png")
    for name in (1, 2):
        save(root / f"masks/{CLASSES[name]}/0.png", album.truth[0] == name)
    fields = json.loads(task.read_text()) | {"shots": {"masks": "masks"}}
    fields["target"]["train"]["images"] = "plots/*/rgb.png"
    task.write_text(json.dumps(fields))
    album.train("first")
    names = tada_jax.suggest(root / "first", root / "next", count=2)
    assert sorted(root.glob("next/*/*.json")) == [
        root / f"next/{n}/rgb.json" for n in sorted(names)
    ]

    fields["shots"]["labels"] = pattern = f"{root}/next/**/*.json"
    assert pattern in "".join(capsys.readouterr())
    task.write_text(json.dumps(fields))
    album.train("second")
    assert set(json.loads((root / "second/shots.json").read_text())["weed"]) == {"0", *names}


def test_suggest_writes_pictures_that_are_not_files(tmp_path):
    small = {"steps": 1, "val_points": 0, "data.shots": 1, "model.head": "plain", "data.crop": 32}
    small |= {"data.target_size": "48,32", "data.source_size": "48,32", "model.rates": 1}
    tada_jax.train(tada_jax.load_config("demo:source", small), tmp_path / "run")
    (name,) = tada_jax.suggest(tmp_path / "run", tmp_path / "next", count=1, among=2)
    drawn = json.loads((tmp_path / f"next/{name}.json").read_text())
    assert Image.open(tmp_path / f"next/{name}.png").size == (
        drawn["imageWidth"],
        drawn["imageHeight"],
    )


def test_doubts_are_covered_class_by_class():
    found = doubt.by_class(np.uint8([[0, 0, 2, 2]]), np.array([[1, 0.6, 0.5, 0.7]]), 3)
    np.testing.assert_allclose(found, [0.1, 0, 0.2])
    # Three images of a large class, one of a rare class, and one that the model is sure of.
    doubts = np.array([[0.3, 0], [0.4, 0], [0.2, 0], [0, 0.001], [0, 0]])
    assert doubt.choose(doubts, 9) == [3, 1, 0, 2, 4]
    assert doubt.choose(np.array([[5, 0], [4, 0], [0, 1], [0, 1], [0, 1]]), 2) == [0, 2]


def test_features_are_kept_by_pixels_and_weights_and_survive_damage(tmp_path, computed):
    image = np.random.default_rng(0).integers(256, size=(30, 44, 3), dtype=np.uint8)
    variables, others = (tada_jax.initial_variables(MODEL, "", seed) for seed in (0, 1))
    kept = FeatureCache(MODEL, variables, Cache(tmp_path))
    expected = jax.jit(MODEL.apply)(variables, image[None] / 255).logits[0]
    for _ in range(2):
        np.testing.assert_allclose(kept.logits(variables, image), expected, atol=2e-3)
    assert len(computed) == 1

    (file,) = tmp_path.glob("features/*")
    file.write_bytes(file.read_bytes()[:-9])
    np.testing.assert_allclose(kept.logits(variables, image), expected, atol=2e-3)
    kept.levels(image.reshape(44, 30, 3))
    kept.levels(image[::-1])
    FeatureCache(MODEL, others, Cache(tmp_path)).levels(image)
    assert len(computed) == 5
    blocked = FeatureCache(MODEL, variables, Cache(file))  # where no folder can be made
    np.testing.assert_array_equal(blocked.levels(image), kept.levels(image))


def test_the_features_used_longest_ago_make_room(tmp_path, computed, monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(4, 30, 44, 3), dtype=np.uint8)
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 3.5 * 2 * 3 * 320 * 2)
    kept = FeatureCache(MODEL, tada_jax.initial_variables(MODEL), Cache(tmp_path))
    folder = tmp_path / "features"
    mine = save(folder / "mine.png", images[0])
    for index in (0, 1, 2, 0, 3, 0, 2):
        kept.levels(images[index])
        for file in folder.iterdir():  # a minute passes
            os.utime(file, (0, file.stat().st_mtime - 60))
    assert (len(computed), len(list(folder.glob("*.npy"))), mine.exists()) == (4, 3, True)


@pytest.mark.parametrize("tile", [560, 140])
def test_tile_views_show_all_declared_marks_and_stay_when_shots_are_added(farm, tile):
    def viewer(shots):
        task, sampling = farm.load_task(data__shots=shots), Sampling((280, 196), (280, 196))
        return TileViewer(*task, Cache(None), sampling, 2000, 14, tile, 28, 0)

    few, more = (list(viewer(shots).views("shots")[1]) for shots in (1, 3))
    assert {view.image.tobytes() for view in few} < {view.image.tobytes() for view in more}
    for view in more:
        assert set(np.unique(view.labels)) <= {*np.flatnonzero(view.complete), UNLABELLED}
    assert {int(c) for view in few for c in np.unique(view.labels)} == {1, 2, 3, UNLABELLED}
    assert all((view.labels == UNLABELLED).all() for view in viewer(1).views("target")[1])
    narrow = dataclasses.replace(viewer(1), crop=210)
    assert all(min(view.labels.shape) >= 210 for view in narrow.views("shots")[1])
