"""Splits of a prepared TensorFlow Datasets data set, read without TensorFlow."""

import dataclasses
import functools
import io
from pathlib import Path
from typing import Any, BinaryIO

from tada_jax.data.annotations.decoders import Decoder
from tada_jax.data.annotations.masks import Mask
from tada_jax.data.assets import Asset
from tada_jax.data.examples import Example
from tada_jax.errors import UserError, suggest


@dataclasses.dataclass(frozen=True)
class TfdsSplit:
    """`images` and `labels` name image features of the data set prepared under `root`."""

    root: Path
    dataset: str
    split: str
    images: str
    labels: str | None = None

    @property
    def has_labels(self) -> bool:
        return self.labels is not None

    def examples(self, decoder: Decoder | None) -> list[Example]:
        info = self.records.dataset_info
        prepared = str(Path(info.data_dir, "dataset_info.json").stat().st_mtime_ns)
        # Named by shard and position, so that overlapping slices of a split are seen to overlap.
        places = [
            f"{shard.filename}[{shard.skip + position}]"
            for shard in info.splits[self.split].file_instructions
            for position in range(shard.take)
        ]

        def record(index: int, feature: str) -> Record:
            return Record(f"{places[index]}.{feature}", self, index, feature, prepared)

        def mask(index: int) -> Mask | None:
            return Mask(record(index, self.labels), decoder) if decoder and self.labels else None

        return [Example(str(i), record(i, self.images), mask(i)) for i in range(len(self.records))]

    @functools.cached_property
    def records(self) -> Any:
        try:
            import array_record  # noqa: F401 (TFDS imports it only once it reads)
            import tensorflow_datasets as tfds
        except ImportError as error:
            raise UserError(
                "reading TFDS needs the `tfds` extra, which Windows lacks: pip install '.[tfds]'"
            ) from error
        try:
            builder = tfds.core.read_only_builder.builder_from_files(
                self.dataset, data_dir=self.root
            )
        except tfds.core.DatasetNotFoundError as error:
            raise UserError(f"TFDS has no prepared '{self.dataset}' under {self.root}.") from error
        if builder.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
            raise UserError(f"prepare '{self.dataset}' with --file_format=array_record.")
        features = [feature for feature in (self.images, self.labels) if feature]
        pictures = [
            k for k, v in builder.info.features.items() if isinstance(v, tfds.features.Image)
        ]
        for feature in features:
            if feature not in pictures:
                raise UserError(f"no image feature '{feature}'. {suggest(feature, pictures)}")
        if (name := self.split.split("[")[0]) not in builder.info.splits:
            raise UserError(f"no split '{name}'. {suggest(name, builder.info.splits)}")
        # Left encoded, they go through the same decoding and checks as files.
        return tfds.data_source(
            self.dataset,
            split=self.split,
            data_dir=self.root,
            download=False,
            decoders={feature: tfds.decode.SkipDecoding() for feature in pictures},
        )


@dataclasses.dataclass(frozen=True, slots=True)
class Record(Asset):
    split: TfdsSplit
    index: int
    feature: str
    prepared: str

    def open(self) -> BinaryIO:
        return io.BytesIO(self.split.records[self.index][self.feature])

    def stamp(self) -> str:
        return self.prepared
