"""`tada train`."""

import contextlib
from pathlib import Path

import jax
from ml_collections import ConfigDict

from tada_jax import migration
from tada_jax.commands.scoring import Results, Scorer
from tada_jax.data import learnable, shots
from tada_jax.data.inventory import fingerprints
from tada_jax.errors import Problems
from tada_jax.models import weights
from tada_jax.training import devices, settle, setup, stages
from tada_jax.workdir import Identity, Workdir


def train(config: ConfigDict, workdir: str | Path) -> Results | None:
    """Trains or resumes every stage, then scores the last step.

    Returns the contents of results.json, or None if the task has nothing to score on.
    """
    devices.keep_compiled_programs()
    run, problems, is_first_host = Workdir(workdir), Problems(), jax.process_index() == 0
    config = migration.as_begun(config, run)
    settle.validate(config, problems)
    problems.raise_any()
    devices.announce(config.model.dtype)
    task, inventory = setup.survey(config, problems)
    problems.raise_any()
    plan = stages.plan(config, task, inventory)

    with run.lock() if is_first_host else contextlib.nullcontext():
        earlier = run.earlier_config() if is_first_host or run.has_checkpoint else None
        config = settle.settle(config, task, inventory, earlier)
        used = shots.by_class(inventory.shots, task.taxonomy.target)
        digests = fingerprints(task, inventory) | weights.fingerprint(config.model.weights)
        identity = Identity(config, task.taxonomy, used, digests)
        if earlier:
            former = migration.fingerprints(inventory, run)
            run.refuse_another_run(identity._replace(fingerprints=digests | former))
        else:
            learnable.check(task, inventory, setup.open_cache(config), problems)
            problems.raise_any()
        scorer = None
        if is_first_host:
            print(settle.describe_scale(config, inventory))
            # Now, so that a bad label does not wait for the end.
            scorer = Scorer(config, task, inventory.val) if inventory.val else None
            run.begin(
                identity, task.target, {stage.name: stage.steps(config.steps) for stage in plan}
            )

        trainer = stages.Trainer(config, task, inventory, run)
        for stage in plan:
            trainer.train(stage)
        if not inventory.val:
            print("Evaluation is skipped: the task has no target.val with labels.")
        # The stages that ask for it, and each set of mentors as one.
        others = [stage.name for stage in plan[:-1] if stage.scored]
        others += [",".join(stage.mentors) for stage in plan if len(stage.mentors) > 1]
        with devices.others_waiting("scored"):
            return scorer.conclude(run, sorted(others)) if scorer else None
