"""The folder of a run. With its checkpoints it is all that prediction needs."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from tada_jax import outputs
from tada_jax.config.fields import Mark
from tada_jax.config.settings import Settings, from_json, marked
from tada_jax.data.colours import Reading
from tada_jax.errors import UserError, some, suggest
from tada_jax.task import task_file
from tada_jax.task.description import Domain
from tada_jax.taxonomy import Taxonomy

FORMAT = 2
FILES: tuple[str, ...] = ("classes.json", "shots.json", "data.json", "stages.json", "results.json")
FILES += ("parameters.txt", "metrics.jsonl", "examples.png", "checkpoints", "stages")
FILES += ("pseudo_labels",)

# The options that each method has gained since, at the values that it then ran with.
FIXED_IN_FORMAT_1: dict[str, dict[str, object]] = {
    "tada": {"method.relabel_share": 1},
    "dst_cbc": {"method.gamma": 2},
    "iast": {"method.rates": (1, 1, 5 / 6, 2 / 3), "method.fix_statistics": False},
    "cutmix": {"score_teacher": False},
}


class Identity(NamedTuple):
    """What makes a run this run."""

    settings: Settings
    taxonomy: Taxonomy
    shots: dict[str, list[str]]
    fingerprints: dict[str, str]


class Workdir:
    """A run, or one of its stages: a folder with checkpoints, logs and results of its own."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.checkpoints = self.path / "checkpoints"

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    @property
    def has_checkpoint(self) -> bool:
        folders = [*self.checkpoints.glob("*"), *self.path.glob("stages/*/checkpoints/*")]
        return any(folder.name.isdecimal() for folder in folders)

    @property
    def stages(self) -> dict[str, int]:
        """Each one's steps, in order. A single stage is named "", and is the workdir itself."""
        return self.read("stages.json") if self.has("stages.json") else {"": self.settings().steps}

    def stage(self, name: str) -> "Workdir":
        return Workdir(self.path / "stages" / name) if name else self

    def chosen_stages(self, choice: str) -> list[str]:
        """The stages that `choice` lists, or else the last."""
        known = list(self.stages)
        names = [name.strip() for name in choice.split(",")] if choice else known[-1:]
        for name in names:
            if name not in known:
                advice = suggest(name, known) if any(known) else "This method has only one."
                raise UserError(f"unknown stage '{name}'. {advice}")
            if name and not self.stage(name).has_checkpoint:
                raise UserError(f"{self.path} has not reached its stage {name}. Resume training.")
        return names

    def pseudo_labels(self, stages: Sequence[str]) -> Path:
        return self.path / "pseudo_labels" / "+".join(stages)

    @property
    def format(self) -> int:
        if not self.has("config.json"):
            raise UserError(f"{self.path} holds no run: it has no config.json.")
        fields = self.read("config.json")
        version = fields.get("format") if isinstance(fields, dict) else None
        if not isinstance(version, int):
            raise UserError(f"{self.path}/config.json is not one that tada-jax writes.")
        if version > FORMAT:
            raise UserError(f"{self.path} has format {version}. Upgrade tada-jax to open it.")
        return version

    def settings(self) -> Settings:
        version, settings = self.format, from_json(self.read("config.json"))
        if version > 1:
            return settings
        # Format 1 read 16 bits as their full range.
        ranges = dict.fromkeys(("data.source_range", "data.target_range"), (0, 65535))
        return settings.changed(ranges | FIXED_IN_FORMAT_1.get(settings.method["name"], {}))

    def settings_at(self, place: Mapping[str, object], command: str) -> Settings:
        """With the settings of `place`, which say where the data has moved."""
        if idle := place.keys() - {"task", "data_root", "data.cache"}:
            raise UserError(
                f"{command} cannot change {min(idle)}, only task, data_root and data.cache."
            )
        return self.settings().changed(place)

    def earlier_settings(self) -> Settings | None:
        """The settings of the run to resume, if any. Raises rather than risk others' files."""
        if self.has("config.json"):
            settings = self.settings()
            has_work = self.has_checkpoint or self.has("results.json") or self.has("pseudo_labels")
            return settings if has_work else None
        if taken := [name for name in FILES if self.has(name)]:
            raise UserError(f"{self.path} already holds {some(taken)}. Use a new workdir.")
        return None

    def taxonomy(self) -> Taxonomy:
        fields = self.read("classes.json")
        rows = {key: tuple(map(tuple, fields[key])) for key in ("candidates", "colours")}
        names = tuple(fields["source"]), tuple(fields["target"])
        return Taxonomy(*names, rows["candidates"], rows["colours"], fields.get("background"))

    def task(self, settings: Settings) -> task_file.Task:
        """The task that `settings` name, if its target classes are still the run's."""
        task = task_file.load(settings.task, settings.data_root)
        if task.taxonomy.target != self.taxonomy().target:
            raise UserError(f"{self.path} learned other classes than those of {settings.task}.")
        return task.with_ranges(settings.data.source_range, settings.data.target_range)

    def reading(self) -> Reading:
        """How the target's images were read in training."""
        bands = tuple(self.read("classes.json").get("bands", ()))
        return Reading(bands, self.settings().data.target_range)

    def results(self) -> dict[str, Any]:
        """Empty until the run is scored."""
        return self.read("results.json") if self.has("results.json") else {}

    def values(self) -> list[int] | list[list[int]]:
        """What stands for each class in the target's own masks: an id, or red, green and blue."""
        return self.read("classes.json")["values"]

    def begin(self, identity: Identity, target: Domain, stages: dict[str, int]) -> None:
        resumed = self.earlier_settings()
        version = self.format if resumed else FORMAT  # a run keeps its format
        self.write("config.json", {"format": version} | dataclasses.asdict(identity.settings))
        files = {"values": target.classes.encoding.first_values, "bands": target.reading.bands}
        self.write("classes.json", dataclasses.asdict(identity.taxonomy) | files)
        self.write("shots.json", identity.shots)
        self.write("data.json", (self.read("data.json") if resumed else {}) | identity.fingerprints)
        self.write("stages.json", stages)

    def refuse_another_run(self, identity: Identity) -> None:
        settings, taxonomy, shots, fingerprints = identity
        before, now = self.settings().flat(), settings.flat()
        stored = self.read("data.json")
        if _is_moved(before["model.weights"], now["model.weights"], stored, fingerprints):
            now["model.weights"] = before["model.weights"]
        changes = [
            f"{key} was {before.get(key)!r} and is {now.get(key)!r}"
            for key in sorted(before.keys() | now.keys())
            if before.get(key) != now.get(key) and key not in marked(Mark.MAY_CHANGE)
        ]
        if dataclasses.replace(self.taxonomy(), colours=taxonomy.colours) != taxonomy:
            changes.append("the classes or their map have changed")
        used = self.read("shots.json")
        if moved := [name for name in used | shots if used.get(name) != shots.get(name)]:
            changes.append(f"the shots of {some(moved)} have changed")
        changes += [
            f"the {name} have changed"
            for name in stored
            if stored[name] != fingerprints.get(name, stored[name])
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
        try:
            return json.loads((self.path / name).read_bytes())
        except ValueError as error:
            raise UserError(f"{self.path / name} is not valid JSON: {error}.") from error

    def write(self, name: str, value: Any) -> None:
        text = json.dumps(value, indent=1, ensure_ascii=False) + "\n"
        with outputs.atomic(self.path / name) as file:
            # A file name that is not UTF-8 becomes JSON's own escapes, and reads back the same.
            file.write(text.encode(errors="backslashreplace"))


def _is_moved(before: str, now: str, stored: dict[str, str], current: dict[str, str]) -> bool:
    """Whether two values of `model.weights` may be the same weights. Their digests settle it."""
    if "pretrained weights" in stored.keys() & current.keys():
        return True
    return os.path.isabs(before) and os.path.basename(before) == os.path.basename(now)
