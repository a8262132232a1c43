"""Dual-level domain mixing (Chen et al., 2021).

The paper's teachers are mentors here, since the teacher is the student's moving average.
"""

import dataclasses

import jax
import jax.numpy as jnp

from tada_jax.bounds import Count
from tada_jax.errors import UserError
from tada_jax.methods.base import Batch, Labelling, Method, Plan, Result, Stage
from tada_jax.methods.networks import Networks
from tada_jax.methods.supervised import Joint, Target, pooled_loss, source_labels
from tada_jax.ops import losses, mixing, style
from tada_jax.ops.thresholds import ClassBalanced
from tada_jax.taxonomy import PADDING


@dataclasses.dataclass(frozen=True)
class DualMixing(Plan):
    """Each round trains two mentors and distils a student, whose labels feed the next mentors.

    Attributes:
        region, sample: Which mentors to train.
        vanilla: Later rounds only retrain the student on the pseudo-labels.
        recolour: Source images take on a target image's colour statistics.
    """

    randomise: bool = False
    rounds: Count = 3
    region: bool = True
    sample: bool = True
    vanilla: bool = False
    recolour: bool = True

    def stages(self) -> list[Stage]:
        task = self.taxonomy, self.has_shots
        kinds = [Region] * self.region + [Sample] * self.sample
        if not kinds:
            raise UserError("method.region and method.sample cannot both be false.")
        stages: list[Stage] = []
        labelling = None
        for number in range(1, self.rounds + 1):
            student = f"{number}_student"
            if labelling and self.vanilla:
                stages += [Stage(student, SelfTraining(*task), labelling=labelling)]
            else:
                options = (
                    *task,
                    self.randomise,
                    self.recolour,
                    "pseudo" if labelling else "labelled",
                )
                mentors = [
                    Stage(f"{number}_{kind.__name__.lower()}", kind(*options), labelling=labelling)
                    for kind in kinds
                ]
                names = tuple(mentor.name for mentor in mentors)
                stages += [*mentors, Stage(student, Distillation(*task), mentors=names)]
            labelling = Labelling((student,), ClassBalanced(0.5, 0.9))
        return [stage._replace(scored=True) for stage in stages]


@dataclasses.dataclass(frozen=True)
class Sample(Joint):
    """The sample-level mentor: a source image beside a labelled target image."""

    recolour: bool = True
    labelled: str = "labelled"  # the stream

    @property
    def streams(self) -> tuple[str, ...]:
        return ("source", self.labelled, "target")

    def pair(self, batch: Batch) -> Batch:
        source = batch["source"]
        if self.recolour:
            images = style.match_colours(source.images, source.thumbnail, batch["target"].thumbnail)
            source = source._replace(images=images)
        return {"source": source, "labelled": batch[self.labelled]}

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        batch = self.pair(batch)
        terms, _ = self.supervise(networks, batch, key)
        return Result(terms, {}, {"source": batch["source"].images})


class Region(Sample):
    """The region-level mentor: a rectangle of the source image on the labelled target image."""

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        label_key, box_key = jax.random.split(key)
        source, labelled = self.pair(batch).values()
        labels = source_labels(label_key, source.labels, self.taxonomy, self.randomise)
        box = mixing.cutmix_box(box_key, labels.shape) & (labels != PADDING)
        mixed = mixing.mix_images(labelled.images, [mixing.Layer(box, source.images, labels)])
        labels = jnp.where(box, labels, labelled.labels)
        loss = pooled_loss(networks.student(mixed), [labels])
        return Result({"mixed": loss}, {}, {"mixed": mixed, "mixed_labels": labels})


class Distillation(Method):
    """The student follows the mentors' mean on unlabelled images. It sees no source image."""

    @property
    def streams(self) -> tuple[str, ...]:
        return ("labelled", "target")

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        labelled, target = batch["labelled"], batch["target"]
        opinions = [jax.nn.softmax(mentor.logits, 1) for mentor in networks.mentors(target.images)]
        # A pass of its own, so that XLA runs any frozen blocks once for all three networks.
        (on_target,) = networks.student(target.images)
        gaps = losses.divergence(jnp.stack(opinions).mean(0), on_target.logits)
        terms = {
            "labelled": pooled_loss(networks.student(labelled.images), [labelled.labels]),
            "distillation": 0.5 * losses.mean_over(gaps, target.labels != PADDING),
        }
        return Result(terms)


class SelfTraining(Target):
    stream = "pseudo"
