"""Lets the command that began a run in an earlier release go on with it."""

from ml_collections import ConfigDict

from tada_jax.workdir import Workdir


def as_begun(config: ConfigDict, run: Workdir) -> ConfigDict:
    """`config`, with the defaults that have changed since `run` began put back."""
    if not run.has("config.json") or run.format > 1 or not (earlier := run.earlier_config()):
        return config
    config = ConfigDict(config.to_dict(), type_safe=False)
    config.model.update(head="plain", tile=0)
    if (earlier.method.name, config.method.name) == ("tada_plus", "tada_frozen"):
        config.method, config.optimizer = earlier.method, earlier.optimizer
        config.model.frozen_share = earlier.model.frozen_share
        config.data.aim_shots = earlier.data.aim_shots
    if (earlier.task, config.task) == ("demo", "streets"):
        config.task, config.model.rates = earlier.task, earlier.model.rates
        config.data.update(
            {key: earlier.data[key] for key in ("source_size", "target_size", "crop")}
        )
    return config
