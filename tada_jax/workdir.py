"""The folder of a run. With its checkpoints it is all that prediction needs."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock
from ml_collections import ConfigDict

from tada_jax import config as configs
from tada_jax.errors import UserError, some
from tada_jax.taxonomy import Taxonomy

FORMAT = 1
FILES: tuple[str, ...] = (
    "classes.json",
    "shots.json",
    "parameters.txt",
    "metrics.jsonl",
    "checkpoints",
)
FILES += ("data.json", "results.json", "examples.png")
# Settings that may change when a run resumes, since they do not change what it computes.
HARMLESS: tuple[str, ...] = ("task", "data_root", "log_every", "checkpoint_every", "profile")
HARMLESS += ("data.cache", "data.score_size", "data.shot_list", "model.remat")


class Identity(NamedTuple):
    """What makes a run this run."""

    config: ConfigDict
    taxonomy: Taxonomy
    shots: dict[str, list[str]]
    fingerprints: dict[str, str]


class Workdir:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.checkpoints = self.path / "checkpoints"

    @property
    def started(self) -> bool:
        return (self.path / "config.json").exists()

    @property
    def has_checkpoint(self) -> bool:
        return any(folder.name.isdecimal() for folder in self.checkpoints.glob("*"))

    def config(self) -> ConfigDict:
        if not self.started:
            raise UserError(f"{self.path} holds no run: it has no config.json.")
        with contextlib.suppress(ValueError):
            fields = self.read("config.json")
            if isinstance(fields, dict) and fields.pop("format", None) == FORMAT:
                return configs.from_json(fields)
        raise UserError(f"{self.path}/config.json is not one that this version of tada-jax writes.")

    def earlier_config(self) -> ConfigDict | None:
        """The config of the run to resume, if any. Raises rather than risk others' files."""
        if self.started:
            config = self.config()
            return config if self.has_checkpoint else None
        if taken := [name for name in FILES if (self.path / name).exists()]:
            raise UserError(f"{self.path} already holds {some(taken)}. Use a new workdir.")
        return None

    def taxonomy(self) -> Taxonomy:
        fields = self.read("classes.json")
        rows = {key: tuple(map(tuple, fields[key])) for key in ("candidates", "colours")}
        return Taxonomy(tuple(fields["source"]), tuple(fields["target"]), **rows)

    def begin(self, identity: Identity) -> None:
        self.write("config.json", {"format": FORMAT} | identity.config.to_dict())
        self.write("classes.json", dataclasses.asdict(identity.taxonomy))
        self.write("shots.json", identity.shots)
        self.write("data.json", identity.fingerprints)

    def refuse_another_run(self, identity: Identity) -> None:
        config, taxonomy, shots, fingerprints = identity
        before, now = configs.flatten(self.config()), configs.flatten(config)
        changes = [
            f"{key} was {before.get(key)!r} and is {now.get(key)!r}"
            for key in sorted(before.keys() | now.keys())
            if before.get(key) != now.get(key) and key not in HARMLESS
        ]
        if dataclasses.replace(self.taxonomy(), colours=taxonomy.colours) != taxonomy:
            changes.append("the classes or their map have changed")
        stored = self.read("shots.json")
        if moved := [name for name in stored | shots if stored.get(name) != shots.get(name)]:
            changes.append(f"the shots of {some(moved)} have changed")
        stored = self.read("data.json")
        changes += [
            f"the {name} have changed" for name in stored if stored[name] != fingerprints[name]
        ]
        if changes:
            raise UserError(
                f"{self.path} holds another run: {'; '.join(changes)}. Use a new workdir."
            )

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"another process is training in {self.path}.") from None
        except OSError as error:
            raise UserError(f"cannot write to {self.path}: {error.strerror}.") from error
        with held:
            yield

    def read(self, name: str) -> Any:
        return json.loads((self.path / name).read_text("utf-8"))

    def write(self, name: str, value: Any) -> None:
        part = self.path / f".{name}.part"
        part.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", "utf-8")
        part.replace(self.path / name)
