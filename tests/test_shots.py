"""Which target labels reach training."""

import json
import shutil

import numpy as np
import pytest
from trees import save

from tada_jax.config.resolve import resolve
from tada_jax.config.settings import read
from tada_jax.errors import Problems, UserError
from tada_jax.sampling.batches import batch_at
from tada_jax.sampling.streams import Sampling
from tada_jax.task import shots
from tada_jax.taxonomy import PADDING, UNLABELLED

CLASSES = ("soil", "crop", "weed", "stone")


def drawn(farm, **settings):
    return shots.by_class(farm.load_task(**settings)[1].shots, CLASSES)


def shot_crops(farm, sampling=None):
    return batch_at(farm.streams(["shots"], sampling), 0, 0, 24, 32)["shots"]


def test_shots_follow_the_seed_and_grow_by_adding(farm):
    assert drawn(farm) == drawn(farm) != drawn(farm, seed=1)
    everything = drawn(farm, data__shots="all")
    assert list(everything) == ["crop", "weed", "stone"]
    assert drawn(farm) == {name: images[:2] for name, images in everything.items()}
    assert all(len(set(images)) == 6 for images in everything.values())


def test_an_image_with_too_few_pixels_is_not_drawn(farm):
    for index in range(1, 6):
        labels = farm.read(f"new/labels/{index}.png")
        labels[labels == 3], labels[0, :9] = 0, 3
        save(farm.root / f"new/labels/{index}.png", labels)
    farm.edit("per_class: 2", "per_class: 2, min_pixels: 10")
    assert drawn(farm)["stone"] == ["0"]


def test_a_shot_holds_its_class_alone_and_classes_take_turns(farm):
    crops = shot_crops(farm)
    assert crops.focus.tolist() == [1, 2, 3] * 8
    for labels, focus in zip(crops.labels, crops.focus):
        assert set(np.unique(labels)) - {PADDING} == {focus, UNLABELLED}


def test_labels_outside_the_shots_change_nothing_in_training(farm):
    used, before = drawn(farm), farm.batches(40)
    (farm.root / "new/shots.json").write_text(json.dumps(used))
    farm.edit("per_class: 2", "list: shots.json")
    for index in range(6):
        own = [c for c, name in enumerate(CLASSES) if str(index) in used.get(name, ())]
        labels = farm.read(f"new/labels/{index}.png")
        others = np.uint8([c for c in (0, 1, 2, 3, 255) if c not in own])
        noise = np.random.default_rng(index).choice(others, labels.shape)
        save(farm.root / f"new/labels/{index}.png", np.where(np.isin(labels, own), labels, noise))
    assert farm.batches(40) == before

    save(farm.root / f"new/labels/{used['weed'][0]}.png", np.full((32, 48), 2, np.uint8))
    assert farm.batches(40) != before


@pytest.mark.parametrize("form", ["masks: marks", "labels: marks/*"])
def test_shots_given_as_files_equal_drawn_ones(farm, form):
    used, before = drawn(farm), farm.batches()
    for index in range(6):
        labels = farm.read(f"new/labels/{index}.png")
        own = [c for c, name in enumerate(CLASSES) if str(index) in used.get(name, ())]
        if own and "labels" in form:
            save(farm.root / f"new/marks/{index}.png", np.where(np.isin(labels, own), labels, 255))
        for c in own if "masks" in form else ():
            save(farm.root / f"new/marks/{CLASSES[c].title()}/{index}.png", labels == c)
    shutil.rmtree(farm.root / "new/labels")
    farm.edit("per_class: 2", form)
    assert drawn(farm) == {name: sorted(images) for name, images in used.items()}
    (farm.root / "saved.json").write_text(json.dumps(used))
    assert farm.batches(data__shot_list=farm.root / "saved.json") == before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("wed/0.png", "Did you mean 'weed'"),
        ("weed/77.png", "77.png: must be named"),
        ("0.png", "<class>"),
    ],
)
def test_a_misplaced_mask_is_named(farm, name, message):
    save(farm.root / "new/marks" / name, np.ones((32, 48), bool))
    farm.edit("per_class: 2", "masks: marks")
    with pytest.raises(UserError, match=message):
        farm.load_task()


def test_a_listed_shot_must_show_its_class(farm):
    save(farm.root / "new/labels/1.png", farm.read("new/labels/1.png") % 3)
    (farm.root / "list.yaml").write_text("{crop: [0], weed: [0], stone: [1]}")
    with pytest.raises(UserError, match="'1' is listed for 'stone', which it lacks"):
        farm.load_task(data__shot_list=farm.root / "list.yaml")


def test_what_is_transparent_in_a_partial_mask_has_no_label(farm):
    labels = farm.read("new/labels/0.png")
    painted = np.isin(labels, (1, 2, 3))
    save(farm.root / "new/marks/0.png", np.uint8(np.dstack([labels * painted, 255 * painted])))
    farm.edit("per_class: 2", "labels: marks")
    assert drawn(farm) == {"crop": ["0"], "weed": ["0"], "stone": ["0"]}


def test_fully_labelled_images_keep_all_their_classes(farm):
    farm.edit("shots: {per_class: 2}", "")
    farm.edit("  val:", "  labelled: {images: images/*, labels: labels/*, last: 1}\n  val:")
    assert drawn(farm) == {name: ["0", "1"] for name in CLASSES}
    assert len(np.unique(shot_crops(farm, Sampling((48, 32), (48, 32))).labels[0])) == 5


def test_classes_marked_only_in_part_are_flagged(farm):
    farm.edit("per_class: 2", "per_class: 2, incomplete: [weed]")
    crops = shot_crops(farm)
    np.testing.assert_array_equal(crops.complete, crops.focus != 2)


def test_labels_stay_on_their_pixels_through_zoom_and_flip(farm):
    for index in range(4):
        labels = farm.read(f"old/labels/{index}.png")
        save(farm.root / f"old/images/{index}.png", np.uint8(labels == 1) * 255)
    crops = batch_at(farm.streams(["source"]), 0, 0, 40, 32)["source"]
    inside = crops.labels != PADDING
    assert ((crops.images[..., 0] > 127) == (crops.labels == 1))[inside].mean() > 0.98


def test_only_the_drawn_images_labels_reach_semi_supervised_training(farm):
    def names(count, seed=0):
        inventory = farm.load_task(data__labelled=count, data__shots=0, seed=seed)[1]
        return {example.name for example in inventory.labelled}

    def seen():
        return farm.batches(20, names=("labelled", "shots"), data__labelled=2, data__shots=0)

    assert [len(names(count)) for count in (2, 4, "all")] == [2, 4, 6]
    assert names(2) < names(4)
    assert any(names(2, seed) != names(2) for seed in (1, 2))
    before = seen()
    for name in names(6) - names(2):
        (farm.root / f"new/labels/{name}.png").write_text("never read")
    assert seen() == before
    with pytest.raises(UserError, match="cannot draw 7 images from the 6"):
        names(7)


def test_a_list_replays_a_run_and_leaves_its_labelled_images_alone(farm):
    used = shots.by_class(farm.load_task(data__labelled=2)[1].shots, CLASSES)
    (saved := farm.root / "saved.json").write_text(json.dumps(used))
    assert farm.batches(data__labelled=2, data__shot_list=saved) == farm.batches(data__labelled=2)
    saved.write_text("{crop: [0]}")
    assert len(farm.load_task(data__labelled=4, data__shot_list=saved)[1].labelled) == 4


@pytest.mark.parametrize(
    ("variant", "stream", "aimed"),
    [("tada_plus", "shots", True), ("source", "shots", False), ("oracle", "oracle", True)],
)
def test_aimed_crops_and_rare_classes_always_show_a_speck(farm, variant, stream, aimed):
    """Stone is four pixels in a corner of one image. `oracle` draws for each class in turn."""
    for index in range(6):
        labels = farm.read(f"new/labels/{index}.png") % 3
        labels[:2, :2] = 3 if index == 4 else 0
        save(farm.root / f"new/labels/{index}.png", labels)
    streams = farm.streams([stream], "configured", variant=variant)
    crops = batch_at(streams, 0, 0, 48, 16)[stream]
    shown = (crops.labels[crops.focus == 3] == 3).any((1, 2))
    assert len(shown) == (12 if stream == "oracle" else 16)
    assert shown.all() if aimed else shown.mean() < 0.2


@pytest.mark.parametrize(("variant", "varied"), [("source", False), ("tada_plus", True)])
def test_flips_and_zoom_follow_the_settings(farm, variant, varied):
    ramp = np.broadcast_to(np.arange(48, dtype=np.uint8) * 5, (32, 48))
    for file in farm.root.glob("new/images/*"):
        save(file, ramp)
    streams = farm.streams(["target"], "configured", variant=variant)
    images = batch_at(streams, 0, 0, 40, 16)["target"].images.astype(int)
    slopes = (images[:, 0, 13, 0] - images[:, 0, 3, 0]) / 50
    if varied:
        assert 10 < (slopes < 0).sum() < 30
        assert 0.65 < abs(slopes).min() < 0.85 < 1.2 < abs(slopes).max() < 1.45
    else:
        assert set(slopes) == {1}


@pytest.mark.parametrize(("size", "aimed"), [("64,32", False), ("96,32", True)])
def test_shot_crops_are_aimed_where_they_cover_less_than_the_papers_half(farm, size, aimed):
    settings = read(farm.config("tada", data__target_size=size), Problems())
    assert resolve(settings, *farm.load_task(), None).data.aim_shots == aimed
