"""What the trainer asks of a method."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import jax
import optax

from tada_jax.methods.networks import Networks
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables
from tada_jax.ops.thresholds import Rule
from tada_jax.taxonomy import Taxonomy

Batch = dict[str, Any]  # each stream's `Crops`, or its `FeatureCrops`
Terms = dict[str, jax.Array]
Phase = Annotated[bool, "set by `Method.at`, and so not an option"]


class Result(NamedTuple):
    """What a method's loss returns."""

    terms: Terms  # scalars, whose sum is the loss
    measures: Mapping[str, jax.Array] = {}  # other scalars to log
    pictures: Mapping[str, jax.Array] = {}  # batches of images or of label maps, to log


class Labelling(NamedTuple):
    """How the `pseudo` stream gets its labels."""

    stages: tuple[str, ...]  # whose probabilities are averaged
    rule: Rule


class Stage(NamedTuple):
    """One training of one network. It refers to earlier stages by name."""

    name: str
    method: "Method"
    share: float = 1.0  # of `steps`. Stages that continue one network share them.
    rate: float = 1.0  # scales the learning rates
    start: str = ""  # the stage that it continues, if not the pretrained weights
    mentors: tuple[str, ...] = ()  # the stages whose networks it reads
    labelling: Labelling | None = None
    scored: bool = False  # whether it is evaluated although it is not the last
    fix_statistics: bool = False  # BatchNorm uses its running statistics, and leaves them alone

    def steps(self, whole: int) -> int:
        return max(1, round(self.share * whole))


@dataclasses.dataclass(frozen=True)
class Plan(abc.ABC):
    """What a config's `method` names. The fields with a default are its options."""

    taxonomy: Taxonomy
    has_shots: bool

    @abc.abstractmethod
    def stages(self) -> list[Stage]:
        """In order. The last one's network is the result."""


@dataclasses.dataclass(frozen=True)
class Method(Plan):
    """A loss to train on. It is hashable, and each distinct value compiles to one program."""

    # Leave the backbone as it is, and take `FeatureCrops`, which hold its features.
    reads_features: ClassVar[bool] = False
    # Take those features only from the target's tiles as prediction cuts them, and so share them.
    shares_features: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def streams(self) -> tuple[str, ...]:
        """What a batch must hold. docs/api.md lists the names."""

    @abc.abstractmethod
    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        """A pure function. The batch's images are in [0, 1]."""

    def stages(self) -> list[Stage]:
        return [Stage("", self)]

    def init(self, model: Segmenter, seed: int) -> Variables:
        """The parameters of any networks that the method trains beside the student."""
        return {}

    def optimizers(self) -> dict[str, optax.GradientTransformation]:
        """For those networks that do not take the student's. Its schedule still scales them."""
        return {}

    def at(self, progress: float) -> Self:
        """The form that the method takes when this share of the steps is done."""
        return self

    @property
    def classes(self) -> int:
        return len(self.taxonomy.target)

    @property
    def shot_stream(self) -> tuple[str, ...]:
        return ("shots",) if self.has_shots else ()
