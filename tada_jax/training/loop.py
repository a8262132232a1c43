"""The one training loop."""

import contextlib

import jax
from clu import parameter_overview
from ml_collections import ConfigDict

from tada_jax import methods
from tada_jax.data import parallel
from tada_jax.data.batches import batch_at
from tada_jax.data.inventory import Inventory
from tada_jax.data.streams import open_streams
from tada_jax.data.task import Task
from tada_jax.methods.base import Batch
from tada_jax.models.weights import blank_variables, initial_variables
from tada_jax.training import optimizer as optimizers
from tada_jax.training import setup
from tada_jax.training import state as states
from tada_jax.training.checkpoints import open_checkpoints
from tada_jax.training.devices import Layout
from tada_jax.training.logs import Log
from tada_jax.training.step import compile_step
from tada_jax.workdir import Workdir


def fit(config: ConfigDict, task: Task, inventory: Inventory, workdir: Workdir) -> None:
    """Trains to the last step of a settled `config`, from the workdir's checkpoint if any."""
    taxonomy, steps, seed = task.taxonomy, config.steps, config.seed
    is_first_host, resuming = jax.process_index() == 0, workdir.has_checkpoint
    layout = Layout(config.batch)
    model = setup.build_model(config, len(taxonomy.target))
    method = methods.build(taxonomy, bool(inventory.shots), **config.method)
    rates = config.optimizer.to_dict()
    teacher_decay = rates.pop("teacher_decay")
    optimizer = optimizers.build(steps, **rates)
    train_step = compile_step(model, optimizer, teacher_decay, layout.whole)
    variables = (
        blank_variables(model) if resuming else initial_variables(model, config.model.weights, seed)
    )
    state = states.create(model, variables, method.init(model, seed), optimizer, seed)

    sampling = setup.sampling(config)
    streams = open_streams(method.streams, task, inventory, setup.open_cache(config), sampling)
    batch_size, crop = config.batch, config.data.crop

    def fetch(step: int) -> Batch:
        return layout.shard(batch_at(streams, seed, step, batch_size, crop, layout.share))

    if is_first_host:
        overview = parameter_overview.get_parameter_overview(
            state.student | state.extras, include_stats=False
        )
        (workdir.path / "parameters.txt").write_text(overview + "\n")
        device = jax.local_devices()[0].device_kind
        print(f"Training on {jax.device_count()} x {device} in {model.compute.dtype}")

    with contextlib.ExitStack() as stack:
        checkpoints = stack.enter_context(open_checkpoints(workdir.checkpoints, writing=True))
        if resuming:
            state = checkpoints.restore(state)
        start = int(state.step)
        if start and is_first_host:
            print(f"The workdir has {start} of {steps} steps done")
        state = layout.replicate(state)
        log = Log(workdir.path if is_first_host else None, start, steps, taxonomy.colours)
        stack.callback(log.close)
        profiler = stack.enter_context(contextlib.ExitStack())
        first_profiled, last_profiled = config.profile or (None, None)

        for step, batch in enumerate(parallel.ahead(fetch, range(start, steps), threads=4), start):
            if step == first_profiled:
                profiler.enter_context(jax.profiler.trace(workdir.path / "tensorboard"))
            state, report = train_step(method.at(step / steps), state, batch)
            log.add(report)
            done = step + 1
            saving = done % config.checkpoint_every == 0 or done == steps
            if saving or done % config.log_every == 0:
                log.flush(done, report)
            if saving:
                checkpoints.save(done, state)
            if done == last_profiled:
                jax.block_until_ready(state)
                profiler.close()
