"""A trained network, opened from its workdir."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self, TypedDict

import jax
import numpy as np
from PIL import Image

from tada_jax import methods
from tada_jax.bounds import AUTO
from tada_jax.config import setup
from tada_jax.config.settings import Settings
from tada_jax.console import log
from tada_jax.data import assets, sizes
from tada_jax.data.colours import Reading
from tada_jax.data.formats.base import Raster, Refusal
from tada_jax.data.formats.pillow import Pillow
from tada_jax.data.sizes import Size
from tada_jax.errors import UserError
from tada_jax.inference.feature_cache import FeatureCache
from tada_jax.inference.tiles import logits_of
from tada_jax.inference.views import Views
from tada_jax.models import traces
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables
from tada_jax.ops.label_map import NEGLIGIBLE, label_map
from tada_jax.run import devices
from tada_jax.run.checkpoints import Checkpoints
from tada_jax.run.workdir import Workdir
from tada_jax.taxonomy import Taxonomy

SMALLEST, BLOCK = 256, 128  # sides: of a canvas, and of what divides every canvas

Picture = str | os.PathLike[str] | Image.Image | np.ndarray


class Options(TypedDict, total=False):
    """The keywords of `Predictor.load`, which the commands pass on."""

    flip: bool
    scales: Sequence[float]
    window: int
    teacher: bool
    step: int | None
    stage: str


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Call it on a path, a PIL image or an array to get class indices."""

    model: Segmenter
    members: tuple[Variables, ...]  # several for an ensemble
    taxonomy: Taxonomy
    input_size: Size
    step: int
    views: Views
    reading: Reading = Reading()
    features: FeatureCache | None = None  # of the one member's backbone

    @classmethod
    def load(
        cls,
        workdir: str | Path,
        *,
        flip: bool = False,
        scales: Sequence[float] = (1.0,),
        window: int = 0,
        teacher: bool = False,
        step: int | None = None,
        stage: str = "",
    ) -> Self:
        """By default the student of the last stage's newest checkpoint, looking once.

        Args:
            flip, scales, window: See `Views`.
            teacher: Use the student's moving average.
            step: One of the steps whose checkpoints were kept.
            stage: Another stage, or several joined by commas for their ensemble.
        """
        devices.prepare()
        run, views = Workdir(workdir), Views(flip, tuple(np.ravel(scales).tolist()), window)
        # This may not be the machine that trained it.
        settings, taxonomy = run.settings().changed({"model.dtype": AUTO}), run.taxonomy()
        size, model = settings.data.target_size, setup.build_model(settings, len(taxonomy.target))
        views.sizes(size)  # refuses bad views before anything is loaded
        members, teacher = [], teacher or settings.score_teacher
        for name in run.chosen_stages(stage):
            found, variables = Checkpoints(run.stage(name).checkpoints).network(step, teacher)
            members.append(jax.device_put(variables))
            if step is None and found < (steps := run.stages[name]):
                log.warning(f"{run.path} is at step {found} of {steps}.")
        return cls(model, tuple(members), taxonomy, size, found, views, run.reading())

    def keeping_features(self, settings: Settings) -> Self:
        """For images that later runs will see again, if those will have this same backbone."""
        if len(self.members) > 1 or not methods.reads_features(settings.method["name"]):
            return self
        features = FeatureCache(self.model, self.variables, setup.open_cache(settings))
        return dataclasses.replace(self, features=features.if_kept())

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each class index."""
        return self.taxonomy.target

    @property
    def variables(self) -> Variables:
        """The Flax variables of `model`."""
        return self.members[0]

    def __call__(self, image: Picture) -> np.ndarray:
        """`[height, width]` uint8 class indices."""
        return self._maps(image, False)[0]

    def with_confidence(self, image: Picture) -> tuple[np.ndarray, np.ndarray]:
        """The class indices, and the float32 probability of each pixel's class."""
        labels, confidence = self._maps(image, True)
        return labels, confidence

    def inputs(self, image: np.ndarray) -> list[np.ndarray]:
        """The image as the network sees it, at each scale."""
        return [sizes.network_input(image, size) for size in self.views.sizes(self.input_size)]

    def on_canvas(
        self, inputs: Sequence[np.ndarray], shape: tuple[int, ...], confidence: bool = False
    ) -> tuple[jax.Array, ...]:
        """The class indices for `shape`, and their `confidence` if asked for.

        They stay on the device, in the top left corner of a `canvas_for` the shape.
        """
        networks = [
            functools.partial(logits_of, self.model, member, features=self.features)
            for member in self.members
        ]
        aligned = self.model.align_corners
        if len(networks) == len(inputs) == 1 and not (self.views.flip or self.views.window):
            logits = networks[0](inputs[0])
        else:
            logits, aligned = self.views.average(networks, inputs, aligned), False
        return _label_map(canvas_for(shape), aligned, confidence, logits, np.array(shape, np.int32))

    def _maps(self, image: Picture, confidence: bool) -> list[np.ndarray]:
        pixels = _pixels(image, self.reading)
        height, width, _ = pixels.shape
        maps = self.on_canvas(self.inputs(pixels), (height, width), confidence)
        return [np.array(np.asarray(canvas)[:height, :width]) for canvas in maps]


def canvas_for(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Rounds each side up along 256, 384, 512, 768, 1024, ..., so few programs are compiled."""
    units = [
        max(SMALLEST if side <= SMALLEST else BLOCK, 2 ** ((side - 1).bit_length() - 2))
        for side in shape
    ]
    return tuple(side + -side % unit for side, unit in zip(shape, units))


@functools.partial(traces.jit, static=3)
def _label_map(
    canvas: tuple[int, int], aligned: bool, confidence: bool, logits: jax.Array, size: jax.Array
) -> tuple[jax.Array, ...]:
    # A CPU is quickest on blocks that fit in its cache, and an accelerator on all at once.
    on_cpu, margin = jax.default_backend() == "cpu", NEGLIGIBLE * confidence
    down, across = (BLOCK if on_cpu and side > SMALLEST else side for side in canvas)
    return label_map(logits, size, canvas, aligned, (down, across), margin)[: 1 + confidence]


def _pixels(image: Picture, reading: Reading) -> np.ndarray:
    if isinstance(image, str | os.PathLike):
        return assets.File(os.path.expanduser(image)).image(reading)
    if isinstance(image, Image.Image):
        raster = Pillow(image).raster()
    else:
        image = np.asarray(image)
        is_rgb = image.dtype == np.uint8 and image.shape[2:] == (3,)
        like_the_files = (reading.range or reading.bands) and image.dtype.kind in "uif"
        if not (image.size and (is_rgb or (like_the_files and image.ndim in (2, 3)))):
            raise UserError(f"expected uint8 [height, width, 3], got {image.dtype} {image.shape}.")
        if is_rgb:
            return image
        raster = Raster(np.atleast_3d(image))
    try:
        return reading.rgb(raster)
    except Refusal as refusal:
        raise UserError(f"the image {refusal}") from None
