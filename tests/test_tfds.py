"""Cityscapes through TFDS, from a data set that TFDS itself prepares. Needs the `tfds` extra."""

import downloads
import pytest

from tada_jax.data.cache import Cache
from tada_jax.errors import Problems, UserError
from tada_jax.task import inventory, slips, task_file

tfds = pytest.importorskip("tensorflow_datasets")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("tfds")
    downloads.build(root)
    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # or it looks for metadata online

    def examples(split):
        for image in root.glob(f"cityscapes/leftImg8bit/{split}/*/*.png"):
            name = image.name.removesuffix("_leftImg8bit.png")
            (mask,) = root.glob(f"cityscapes/gtFine/{split}/*/{name}_gtFine_labelIds.png")
            yield name, {"image_id": name, "image_left": image, "segmentation_label": mask}

    class Cityscapes(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")
        BUILDER_CONFIGS = (tfds.core.BuilderConfig(name="semantic_segmentation"),)

        def _info(self):
            features = {
                "image_id": tfds.features.Text(),
                "image_left": tfds.features.Image(shape=(64, 128, 3), encoding_format="png"),
                "segmentation_label": tfds.features.Image(
                    shape=(64, 128, 1), encoding_format="png"
                ),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {"train": examples("train"), "validation": examples("val")}

        _generate_examples = staticmethod(examples)

    builder = Cityscapes(data_dir=root / "tensorflow_datasets", file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return root


def contents(root, target, split):
    (root / "task.yaml").write_text(f"source: gta5\ntarget: {target}")
    examples = task_file.load(str(root / "task.yaml"), str(root)).target.examples(split, True)
    cache = Cache(root / "cache")
    images, labels = cache.images(examples, (64, 32)), cache.labels(examples, None)
    cache.build(images + labels)
    return sorted((a.load().tobytes(), b.load().tobytes()) for a, b in zip(images, labels))


@pytest.mark.parametrize("split", ["train", "val"])
def test_tfds_gives_what_the_folders_give(root, split):
    from_tfds = contents(root, "cityscapes_tfds", split)
    assert len(from_tfds) == 2
    assert from_tfds == contents(root, "cityscapes", split)


@pytest.mark.parametrize(("val", "leaks"), [("train[1:]", False), ("train[:50%]", True)])
def test_overlapping_slices_of_a_split_are_found(root, val, leaks):
    def images(split):
        target = f"{{use: cityscapes_tfds, train: {{split: '{split}', images: image_left}}}}"
        (root / "task.yaml").write_text(f"source: gta5\ntarget: {target}")
        return task_file.load(str(root / "task.yaml"), str(root)).target.examples("train", False)

    problems = Problems()
    scored, training = images(val), images("train[:1]")
    contents = inventory.read_contents(scored + training, Cache(None), problems)
    slips.find_leaks(scored, training, contents, problems)
    assert bool(problems.found) == leaks


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("val: {split: validation, images: image, labels: segmentation_label}", "'image_left'"),
        ("val: {images: image_left, labels: segmentation_label}", "no split 'val'"),
        ("root: elsewhere", "tfds build cityscapes"),
    ],
)
def test_tfds_mistakes_are_named(root, change, message):
    with pytest.raises(UserError, match=message):
        contents(root, f"{{use: cityscapes_tfds, {change}}}", "val")
