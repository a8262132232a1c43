"""Sets up each stage of a method, and hands it to the loop."""

import dataclasses
import zlib
from collections.abc import Mapping

import jax
import optax
from clu import parameter_overview
from jax.experimental.multihost_utils import sync_global_devices
from ml_collections import ConfigDict

from tada_jax import methods
from tada_jax.data.batches import Load, batch_at
from tada_jax.data.feature_crops import FeatureStream
from tada_jax.data.inventory import Inventory
from tada_jax.data.streams import open_streams
from tada_jax.data.task import Task
from tada_jax.data.views import Viewer
from tada_jax.errors import UserError
from tada_jax.inference import pseudo_labels
from tada_jax.inference.predictor import Predictor
from tada_jax.methods.base import Batch, Labelling, Method, Stage
from tada_jax.models import weights
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.weights import Variables
from tada_jax.training import devices, features, loop, optimizer, setup
from tada_jax.training import state as states
from tada_jax.training.checkpoints import Checkpoints
from tada_jax.training.devices import Layout
from tada_jax.training.step import compile_step
from tada_jax.workdir import Workdir


def plan(config: ConfigDict, task: Task, inventory: Inventory) -> list[Stage]:
    """The stages of the config's method, if the task has what they need."""
    stages = methods.build(task.taxonomy, bool(inventory.shots), **config.method).stages()
    if not task.taxonomy.source and any("source" in stage.method.streams for stage in stages):
        raise UserError(
            f"{config.method.name} needs a source, and the task has none. tada_frozen learns from "
            "shots alone, and so do target, cutmix and dst_cbc from fully labelled images."
        )
    if not inventory.labelled and any("labelled" in stage.method.streams for stage in stages):
        raise UserError(
            f"{config.method.name} needs fully labelled target images. Give the target a "
            "`labelled` split, or draw some from target.train with --config.data.labelled=N."
        )
    return stages


@dataclasses.dataclass(frozen=True)
class Trainer:
    """`config` is settled, and `workdir` is begun with it."""

    config: ConfigDict
    task: Task
    inventory: Inventory
    workdir: Workdir

    def train(self, stage: Stage) -> None:
        """Trains what is left of the stage, which may be nothing."""
        config, method, folder = self.config, stage.method, self.workdir.stage(stage.name)
        steps = stage.steps(config.steps)
        checkpoints = Checkpoints(folder.checkpoints, config.keep_checkpoints)
        title = f"Stage {stage.name}" if stage.name else "The run"
        if checkpoints.is_whole(steps):
            print(f"{title} is finished")
            return

        layout, model = Layout(config.batch), setup.build_model(config, method.classes)
        model = model.clone(frozen=method.reads_features)
        rates = config.optimizer.to_dict()
        teacher_decay = rates.pop("teacher_decay")
        descent = optimizer.build(steps, **rates, scale=stage.rate, own=method.optimizers())
        state = self._state(stage, model, descent, checkpoints)
        print(f"{title} has {state.step} of {steps} steps done")
        if jax.process_index() == 0:
            params = state.student | state.extras
            overview = parameter_overview.get_parameter_overview(params, include_stats=False)
            folder.path.mkdir(parents=True, exist_ok=True)
            (folder.path / "parameters.txt").write_text(overview + "\n")

        streams: Mapping[str, object]
        if method.reads_features:
            streams, state = self._feature_streams(method, model, state)
        else:
            labels = self._pseudo_labels(stage.labelling) if stage.labelling else []
            cache, sampling = setup.open_cache(config), setup.sampling(config)
            streams = open_streams(
                method.streams, self.task, self.inventory, cache, sampling, labels
            )
        seed, size, crop = int(state.seed), config.batch, config.data.crop

        def fetch(step: int) -> Batch:
            return layout.shard(batch_at(streams, seed, step, size, crop, layout.share))

        step = compile_step(model, descent, teacher_decay, layout.whole)
        state = layout.replicate(state)
        loop.fit(step, method, state, fetch, steps, config, checkpoints, folder.path)
        sync_global_devices("saved")

    def _feature_streams(
        self, method: Method, model: Segmenter, state: states.TrainState
    ) -> tuple[dict[str, FeatureStream], states.TrainState]:
        """Also measures the features for the head, unless it has been trained on them before."""
        config, cache = self.config, setup.open_cache(self.config)
        stride = model.backbone.stride
        shape = config.data.cells, stride, model.tile, config.data.crop // stride * stride
        viewer = Viewer(
            self.task, self.inventory, cache, setup.sampling(config), *shape, config.seed
        )
        variables = {"params": state.frozen, "statistics": state.statistics}
        streams, measured = features.open_streams(method.streams, viewer, model, variables)
        if not state.statistics["head"]["mean"].any():
            state = state._replace(statistics=state.statistics | {"head": measured})
        return streams, state

    def _state(
        self,
        stage: Stage,
        model: Segmenter,
        descent: optax.GradientTransformation,
        checkpoints: Checkpoints,
    ) -> states.TrainState:
        if resuming := bool(checkpoints.steps):
            variables = weights.blank_variables(model)
        else:
            variables = self._network(stage.start) if stage.start else self._pretrained(model)
        # Each stage draws other crops, and all start from the same weights.
        seed = self.config.seed ^ zlib.crc32(stage.name.encode())
        extras = stage.method.init(model, self.config.seed)
        mentors = [self._network(name) for name in stage.mentors]
        state = states.create(model, variables, extras, descent, seed, mentors)
        return checkpoints.restore(state) if resuming else state

    def _network(self, stage: str) -> Variables:
        return Checkpoints(self.workdir.stage(stage).checkpoints).network()[1]

    def _pretrained(self, model: Segmenter) -> Variables:
        """From a file or the hub, or from another run. Its head serves if the classes are ours."""
        given, seed = self.config.model.weights, self.config.seed
        if not (given and Workdir(given).has_checkpoint):
            return weights.initial_variables(model, given, seed)
        other = Predictor.load(given)
        same_classes = other.taxonomy.target == self.task.taxonomy.target
        return weights.adopt(model, other.variables, same_classes, seed, given)

    def _pseudo_labels(self, labelling: Labelling) -> list[Load]:
        """Stages that ask for the same labels share them."""
        folder, examples = self.workdir.pseudo_labels(labelling.stages), self.inventory.target
        with devices.others_waiting("labelled"):
            if jax.process_index() == 0 and not folder.exists():
                cache = setup.open_cache(self.config)
                images = cache.images(examples, self.config.data.target_size)
                cache.build(images)
                predictor = Predictor.load(self.workdir.path, stage=",".join(labelling.stages))
                pseudo_labels.write(predictor, images, labelling.rule, folder)
        return pseudo_labels.loaders(folder, len(examples))
