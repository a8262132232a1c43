"""The state that a stage starts from: its checkpoint, an earlier stage, or pretrained weights."""

import zlib

import optax

from tada_jax.config.settings import Settings
from tada_jax.inference.predictor import Predictor
from tada_jax.methods.base import Stage
from tada_jax.models import weights
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables
from tada_jax.run.checkpoints import Checkpoints
from tada_jax.run.workdir import Workdir
from tada_jax.training.state import TrainState, create_state


def first_state(
    stage: Stage,
    model: Segmenter,
    descent: optax.GradientTransformation,
    settings: Settings,
    workdir: Workdir,
) -> TrainState:
    def checkpoints(name: str) -> Checkpoints:
        return Checkpoints(workdir.stage(name).checkpoints)

    own = checkpoints(stage.name)
    if resuming := bool(own.steps):
        variables = weights.blank_variables(model)
    elif stage.start:
        _, variables = checkpoints(stage.start).network()
    else:
        variables = _pretrained(model, settings, stage.method.taxonomy.target)
    # Each stage draws other crops, and all start from the same weights.
    seed = settings.seed ^ zlib.crc32(stage.name.encode())
    extras = stage.method.init(model, settings.seed)
    mentors = [checkpoints(name).network()[1] for name in stage.mentors]
    state = create_state(model, variables, descent, seed, extras, mentors)
    return state.with_parts(own.restore(state.parts())) if resuming else state


def _pretrained(model: Segmenter, settings: Settings, classes: tuple[str, ...]) -> Variables:
    """From a file or the hub, or from another run. Its head serves if it has these classes."""
    given, seed = settings.model.weights, settings.seed
    if not (given and Workdir(given).has_checkpoint):
        return weights.initial_variables(model, given, seed)
    other = Predictor.load(given)
    return weights.adopt(model, other.variables, other.classes == classes, seed, given)
