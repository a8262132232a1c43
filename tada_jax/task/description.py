"""A description: where one data set's images are, and what its label values mean."""

import dataclasses
from pathlib import Path
from typing import Any

from tada_jax import builtin
from tada_jax.data import scenes
from tada_jax.data.annotations.decoders import Encoding
from tada_jax.data.colours import Reading
from tada_jax.data.examples import Example
from tada_jax.data.tfds import TfdsSplit
from tada_jax.errors import Problems, UserError
from tada_jax.names import index_of
from tada_jax.task import annotation_files, class_lists, classes, yaml_file
from tada_jax.task.folders import FolderSplit

SPLITS = ("train", "val", "test", "labelled")
KEYS: tuple[str, ...] = ("use", "root", "download", "tfds", "scenes", *SPLITS)
KEYS += ("bands", "classes", "ignore", "channel", "colours", "merge", "drop", "background")

Split = FolderSplit | TfdsSplit | scenes.SceneSplit


@dataclasses.dataclass(frozen=True)
class Domain:
    """The source or the target. Nothing on disk is touched until examples are asked for."""

    role: str
    root: Path
    download: str  # where to get the data
    splits: dict[str, Split]
    classes: classes.Classes
    reading: Reading = Reading()

    def has_labels(self, split: str) -> bool:
        return split in self.splits and self.splits[split].has_labels

    def indices(self, names: Any) -> list[int]:
        """Of the class, or the list of classes, that a task file names."""
        known, what = self.classes.names, f"{self.role} class"
        return list(dict.fromkeys(index_of(name, known, what) for name in yaml_file.texts(names)))

    def examples(self, split: str, labelled: bool) -> list[Example]:
        if labelled and not self.has_labels(split):
            raise UserError(f"this needs labels for {self.role}.{split}, and the task gives none.")
        files = self.splits[split]
        try:
            found = files.examples(self.classes.encoding if labelled else None)
        except UserError as error:
            advice = f" {self.download}" if self.download else ""
            if advice and isinstance(files, FolderSplit):
                advice += (
                    f" It is expected as {self.root}, holding {files.images} and {files.labels}. "
                    "Set --config.data_root to the folder above it."
                )
            raise UserError(f"{self.role}.{split}: {error}{advice}") from error
        if self.reading == Reading():
            return found
        return [dataclasses.replace(example, reading=self.reading) for example in found]


NO_SOURCE = Domain("source", Path(), "", {}, classes.Classes((), (), Encoding((), False), True))


def parse(
    value: Any, role: str, file: Path, data_root: Path | None, problems: Problems, shots: Any = None
) -> Domain:
    """Reads the description under `role` in the task `file`. Mistakes go to `problems`.

    `shots` is the pattern of the shots' labels, which may name classes too.
    """
    place = f"{file}: {role}"
    fields = _fields(value, place, (file,), data_root, problems)
    root = fields.get("root", data_root or file.parent)
    splits = {}
    for name in SPLITS:
        if name in fields:
            with problems.caught(f"{place}.{name}"):
                splits[name] = _split(fields, name, root, f"{place}.{name}", problems)
    if "train" not in fields:
        problems.add(f"{place}: `train` is missing. Add, for example, train: {{images: photos/*}}")
    patterns = [shots, *(own.labels for own in splits.values() if isinstance(own, FolderSplit))]
    drawn = [own for own in patterns if isinstance(own, str) and annotation_files.are_named_by(own)]
    fields["classes"] = _listed(fields, root, drawn)
    download = str(fields.get("download", ""))
    bands: tuple[int, ...] = ()
    with problems.caught(f"{place}.bands"):
        given = tuple(map(yaml_file.whole_number, yaml_file.texts(fields.get("bands", []))))
        if len(given) not in (0, 1, 3) or 0 in given:
            raise UserError("takes three bands for red, green and blue, or one, counted from 1.")
        bands = given
    return Domain(
        role,
        root,
        download,
        splits,
        classes.parse(fields, bool(drawn), place, problems),
        Reading(bands),
    )


def _listed(fields: dict[str, Any], root: Path, drawn: list[str]) -> Any:
    """`classes`: as given, from a class file, or from the annotation files that `drawn` match."""
    given = fields.get("classes", "")
    background = yaml_file.text(fields["background"]) if "background" in fields else None
    if given and isinstance(given, str):
        return class_lists.from_file(root / yaml_file.path(given), background)
    if given or not drawn:
        return given
    documents = (doc for own in drawn for doc in annotation_files.read(root, own).values())
    return class_lists.from_annotations(documents, background)


def _fields(
    value: Any, place: str, files: tuple[Path, ...], data_root: Path | None, problems: Problems
) -> dict[str, Any]:
    """The description's keys, laid over those of the description that it names with `use`."""
    folder = files[-1].parent
    fields = yaml_file.section(
        {"use": value} if isinstance(value, str) else value, KEYS, place, problems
    )
    if "root" in fields:
        base = data_root or (Path.cwd() if folder == builtin.ROOT / "data" else folder)
        options = [base / yaml_file.path(name) for name in yaml_file.texts(fields["root"] or "")]
        fields["root"] = next((root for root in options if root.is_dir()), options[0])
    if "use" not in fields:
        return {"root": data_root or folder} | fields
    used = builtin.locate(yaml_file.text(fields.pop("use")), "data", folder)
    if used in files:
        raise UserError(f"{used} uses itself.")
    return _fields(yaml_file.read(used), str(used), (*files, used), data_root, problems) | fields


def _split(fields: dict[str, Any], name: str, root: Path, place: str, problems: Problems) -> Split:
    if "scenes" in fields:
        look = scenes.LOOKS[index_of(yaml_file.text(fields["scenes"]), scenes.LOOKS, "look")]
        return scenes.SceneSplit(look, name, yaml_file.whole_number(fields[name]))
    keys = ("images", "labels", *(["split"] if "tfds" in fields else ["first", "last", "list"]))
    given = yaml_file.section(fields[name], keys, place, problems)
    given = {key: yaml_file.text(value) for key, value in given.items()}
    if "images" not in given:
        raise UserError("`images` is missing.")
    if "tfds" in fields:
        return TfdsSplit(root, yaml_file.text(fields["tfds"]), given.pop("split", name), **given)
    listed = root / yaml_file.path(given.pop("list")) if "list" in given else None
    return FolderSplit(root, listed=listed, **given)
