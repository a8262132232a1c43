"""`tada train`."""

import contextlib
from pathlib import Path

import jax
from ml_collections import ConfigDict

from tada_jax.commands.scoring import Results, Scorer
from tada_jax.config import resolve, setup
from tada_jax.config.settings import read
from tada_jax.console import log
from tada_jax.errors import Problems
from tada_jax.models import weights
from tada_jax.run import devices, migration
from tada_jax.run.workdir import Identity, Workdir
from tada_jax.task import learnable, shots
from tada_jax.task.inventory import fingerprints
from tada_jax.training import stages


def train(config: ConfigDict, workdir: str | Path) -> Results | None:
    """Trains or resumes every stage, then scores the last step.

    Returns the contents of results.json, or None if the task has nothing to score on.
    """
    devices.prepare()
    run, problems, is_first_host = Workdir(workdir), Problems(), jax.process_index() == 0
    settings = read(config, problems)
    problems.raise_any()
    settings = migration.as_begun(settings, run)
    devices.announce(settings.model.dtype)
    task, inventory = setup.load_task(settings, problems)
    problems.raise_any()
    plan = stages.list_stages(settings, task, inventory)

    with run.lock() if is_first_host else contextlib.nullcontext():
        earlier = run.earlier_settings() if is_first_host or run.has_checkpoint else None
        settings = resolve.resolve(settings, task, inventory, earlier)
        used = shots.by_class(inventory.shots, task.taxonomy.target)
        digests = fingerprints(task, inventory) | weights.fingerprint(settings.model.weights)
        identity = Identity(settings, task.taxonomy, used, digests)
        if earlier:
            former = migration.fingerprints(inventory, run)
            run.refuse_another_run(identity._replace(fingerprints=digests | former))
        else:
            learnable.check(task, inventory, setup.open_cache(settings), problems)
            problems.raise_any()
        scorer = None
        if is_first_host:
            log.info(resolve.describe_scale(settings, inventory))
            # Now, so that a bad label does not wait for the end.
            scorer = Scorer(settings, task, inventory.val) if inventory.val else None
            run.begin(
                identity, task.target, {stage.name: stage.steps(settings.steps) for stage in plan}
            )

        trainer = stages.Trainer(
            settings, task, inventory, run, scorer.estimate if scorer else None
        )
        for stage in plan:
            trainer.train(stage)
        if not inventory.val:
            log.info("Evaluation is skipped: the task has no target.val with labels.")
        # The stages that ask for it, and each set of mentors as one.
        others = [stage.name for stage in plan[:-1] if stage.scored]
        others += [",".join(stage.mentors) for stage in plan if len(stage.mentors) > 1]
        with devices.others_waiting("scored"):
            return scorer.score_and_save(run, sorted(others)) if scorer else None
