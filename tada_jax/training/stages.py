"""Sets up each stage of a method, and hands it to the loop."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import optax
from clu import parameter_overview
from jax.experimental.multihost_utils import sync_global_devices

from tada_jax import methods
from tada_jax.bounds import OneOf
from tada_jax.config import setup
from tada_jax.config.settings import Optimizer, Settings
from tada_jax.console import log
from tada_jax.errors import UserError
from tada_jax.inference import pseudo_labels
from tada_jax.inference.feature_cache import FeatureCache
from tada_jax.inference.predictor import Predictor
from tada_jax.inference.views import Views
from tada_jax.methods.base import Labelling, Method, Stage
from tada_jax.models.segmenter import Segmenter
from tada_jax.run import devices
from tada_jax.run.checkpoints import Checkpoints
from tada_jax.run.devices import Layout
from tada_jax.run.workdir import Workdir
from tada_jax.sampling.batches import Load
from tada_jax.sampling.feature_crops import FeatureStream
from tada_jax.sampling.streams import STREAMS, open_streams
from tada_jax.sampling.tile_views import TileViewer
from tada_jax.sampling.views import Viewer
from tada_jax.task.inventory import Inventory
from tada_jax.task.task_file import Task
from tada_jax.training import features, feeding, loop, optimizer
from tada_jax.training.start import first_state
from tada_jax.training.state import TrainState
from tada_jax.training.step import compile_step

FEWEST_VALIDATED = 4  # images


def list_stages(settings: Settings, task: Task, inventory: Inventory) -> list[Stage]:
    """The stages of the chosen method, if the task has what they need."""
    name = settings.method["name"]
    stages = methods.build_method(task.taxonomy, bool(inventory.shots), **settings.method).stages()
    wanted = {stream for stage in stages for stream in stage.method.streams}
    for stream in sorted(wanted):
        OneOf(STREAMS).check("stream", stream)
    if not inventory.shots and "shots" in wanted:
        raise UserError(f"{name} needs shots, and the task has none.")
    if not task.taxonomy.source and "source" in wanted:
        raise UserError(
            f"{name} needs a source, and the task has none. tada_frozen learns from shots alone, "
            "and so do target, cutmix and dst_cbc from fully labelled images."
        )
    if not inventory.labelled and "labelled" in wanted:
        raise UserError(
            f"{name} needs fully labelled target images. Give the target a "
            "`labelled` split, or draw some from target.train with --config.data.labelled=N."
        )
    return stages


@functools.lru_cache(16)
def _optimizer_and_step(
    model: Segmenter, settings: Optimizer, method: Method, steps: int, rate: float, whole: Any
) -> tuple[optax.GradientTransformation, jax.stages.Wrapped]:
    """Remembered, so that a later round or another seed does not trace the same step again."""
    rates = dataclasses.asdict(settings)
    teacher_decay = rates.pop("teacher_decay")
    descent = optimizer.build_optimizer(steps, **rates, scale=rate, own=method.optimizers())
    return descent, compile_step(model, descent, teacher_decay, whole, (settings, steps, rate))


@dataclasses.dataclass(frozen=True)
class Trainer:
    """`settings` are resolved, and `workdir` is begun with them.

    `estimate` gives a predictor's mIoU on a number of validation images, which is only logged.
    """

    settings: Settings
    task: Task
    inventory: Inventory
    workdir: Workdir
    estimate: Callable[[Predictor, int], float] | None = None

    def train(self, stage: Stage) -> None:
        """Trains what is left of the stage, which may be nothing."""
        settings, method, folder = self.settings, stage.method, self.workdir.stage(stage.name)
        steps = stage.steps(settings.steps)
        checkpoints = Checkpoints(folder.checkpoints, settings.keep_checkpoints)
        title = f"Stage {stage.name}" if stage.name else "The run"
        if checkpoints.is_whole(steps):
            log.info(f"{title} is finished")
            return

        layout, network = Layout(settings.batch), setup.build_model(settings, method.classes)
        model = network.clone(frozen=method.reads_features, fix_statistics=stage.fix_statistics)
        descent, step = _optimizer_and_step(
            model, settings.optimizer, method, steps, stage.rate, layout.whole
        )
        state = first_state(stage, model, descent, settings, self.workdir)
        log.info(f"{title} has {state.step} of {steps} steps done")
        if jax.process_index() == 0:
            params = state.student | state.extras
            overview = parameter_overview.get_parameter_overview(params, include_stats=False)
            folder.path.mkdir(parents=True, exist_ok=True)
            (folder.path / "parameters.txt").write_text(overview + "\n")

        streams: Mapping[str, Any]
        cache, kept, feed = setup.open_cache(settings), None, feeding.from_host
        if method.reads_features:
            kept = FeatureCache(network, state.variables, cache)
            streams, state = self._feature_streams(method, model, state, kept)
            feed = feeding.from_device if feeding.fits_on_device(streams) else feed
        else:
            labels = self._pseudo_labels(stage.labelling) if stage.labelling else []
            sampling = setup.sampling(settings)
            streams = open_streams(
                method.streams, self.task, self.inventory, cache, sampling, labels
            )
        fetch = feed(streams, layout, int(state.seed), settings.batch, settings.data.crop)
        state = layout.replicate(state)
        validate = self._validation(network, steps, kept and kept.if_kept())
        loop.fit(step, method, state, fetch, steps, settings, checkpoints, folder.path, validate)
        sync_global_devices("saved")

    def _validation(
        self, model: Segmenter, steps: int, kept: FeatureCache | None
    ) -> loop.Validate | None:
        """On as many images as have a quarter of the pixels that one stream's crops have."""
        settings, estimate, size = self.settings, self.estimate, self.settings.data.target_size
        if not (estimate and settings.val_points):
            return None
        pixels = steps * settings.batch * settings.data.crop**2 / 4 / settings.val_points
        count = max(FEWEST_VALIDATED, round(pixels / math.prod(size)))

        def validate(state: TrainState) -> float:
            own = state._replace(student=state.teacher) if settings.score_teacher else state
            local = jax.tree.map(lambda leaf: leaf.addressable_data(0), own.variables)
            taxonomy, step = self.task.taxonomy, int(state.step)
            return estimate(
                Predictor(model, (local,), taxonomy, size, step, Views(), features=kept), count
            )

        return validate

    def _feature_streams(
        self, method: Method, model: Segmenter, state: TrainState, kept: FeatureCache
    ) -> tuple[dict[str, FeatureStream], TrainState]:
        """Also measures the features for the head, unless it has been trained on them before."""
        settings, cache = self.settings, setup.open_cache(self.settings)
        stride = model.backbone.stride
        shape = settings.data.cells, stride, model.tile, settings.data.crop // stride * stride
        viewer = (TileViewer if method.shares_features else Viewer)(
            self.task, self.inventory, cache, setup.sampling(settings), *shape, settings.seed
        )
        streams, measured = features.open_streams(method.streams, viewer, model, kept)
        if not state.statistics["head"]["mean"].any():
            state = state._replace(statistics=state.statistics | {"head": measured})
        return streams, state

    def _pseudo_labels(self, labelling: Labelling) -> list[Load]:
        """Stages that ask for the same labels share them."""
        folder, examples = self.workdir.pseudo_labels(labelling.stages), self.inventory.target
        with devices.others_waiting("labelled"):
            if jax.process_index() == 0 and not folder.exists():
                cache = setup.open_cache(self.settings)
                images = cache.images(examples, self.settings.data.target_size)
                cache.build(images)
                predictor = Predictor.load(self.workdir.path, stage=",".join(labelling.stages))
                pseudo_labels.write(predictor, images, labelling.rule, folder)
        return pseudo_labels.loaders(folder, len(examples))
