"""Times each method's step beside a step that makes the same network passes and nothing else."""

import argparse
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import turns
from benchmarks.step import workload
from tada_jax import methods, models, recipes
from tada_jax.methods.base import Batch, Method, Result
from tada_jax.methods.networks import Networks, Output
from tada_jax.models.compute import Compute
from tada_jax.models.discriminator import Discriminator
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.weights import Variables, initial_variables
from tada_jax.report.tables import table
from tada_jax.run import devices
from tada_jax.training import optimizer, state, step

Calls = tuple[tuple[str, tuple[int, ...]], ...]  # each a network, and which images it is run on
Timer = Callable[[], float]  # gives the milliseconds of a program that is compiled already


@dataclasses.dataclass(frozen=True)
class Passes(Method):
    """Makes the `calls`. Its loss is the sum of their mean logits."""

    calls: Calls = ()

    @property
    def streams(self) -> tuple[str, ...]:
        return ("source",)

    def loss(self, networks: Networks, batch: Batch, key: jax.Array) -> Result:
        total = jnp.zeros(())
        for network, inputs in self.calls:
            outputs = getattr(networks, network)(*(batch["source"].images + i for i in inputs))
            total += sum(head.mean() for output in outputs for head in output.heads)
        return Result({"passes": total})


def calls_of(method: Method, model: Segmenter, variables: Variables, batch: Batch) -> Calls:
    params, running = variables["params"], variables.get("statistics", {})
    networks = Networks(model, params, params, running, method.init(model, 0), [variables])
    calls: list[tuple[str, tuple[int, ...]]] = []
    seen: dict[int, jax.Array] = {}  # holding the images keeps their ids apart

    def record(network: str, run: Callable, *passes: jax.Array, **options: Any) -> list[Output]:
        seen.update({id(images): images for images in passes})
        calls.append((network, tuple(list(seen).index(id(images)) for images in passes)))
        return run(*passes, **options)

    for network in ("student", "teacher", "mentors"):
        setattr(networks, network, functools.partial(record, network, getattr(networks, network)))
    jax.eval_shape(functools.partial(method.loss, networks), batch, jax.random.key(0))
    return tuple(calls)


def timer(run: Callable[[], object], rounds: int) -> Timer:
    def once() -> float:
        start = time.perf_counter()
        jax.block_until_ready(run())
        return 1000 * (time.perf_counter() - start)

    once()
    return lambda: statistics.median([once() for _ in range(1 + rounds)][1:])


def time_discriminators(model: Segmenter, each: Variables, options: argparse.Namespace) -> Timer:
    """For each head: a weight gradient on both domains, and an input gradient on the target."""

    def score(params: Variables, maps: jax.Array) -> jax.Array:
        return (Discriminator(model.compute).bind({"params": params})(maps) ** 2).mean()

    def passes(each: Variables, source: jax.Array, target: jax.Array) -> object:
        own, both = jax.grad(score), jax.grad(score, (0, 1))
        return [(own(p, source), both(p, target)) for p in each.values()]

    run = jax.jit(passes, compiler_options=model.compute.compiler_options)
    maps, each = jnp.ones((2, model.classes, options.crop, options.crop)), jax.device_put(each)
    return timer(lambda: run(each, maps, maps), options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="dinov2_small", choices=models.MODELS)
    tuned = [name for name in methods.METHODS if not methods.reads_features(name)]
    parser.add_argument("--methods", nargs="+", default=tuned, choices=tuned)
    for name, default in {"crop": 98, "classes": 17, "rounds": 9}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    turns.add_option(parser)
    options = parser.parse_args()
    devices.prepare()
    taxonomy, given = workload(options.classes, 2, options.crop)

    def batch_for(method: Method) -> Batch:
        return jax.device_put({name: given.get(name, given["source"]) for name in method.streams})

    @functools.cache
    def time_step(method: Method, model: Segmenter, mentors: int) -> Timer:
        descent = optimizer.build_optimizer(
            1000, "adamw", 1e-5, 1e-4, 0.01, 0, 1, own=method.optimizers()
        )
        variables, extras = initial_variables(model, "", 0), method.init(model, 0)
        first = state.create_state(model, variables, descent, 0, extras, [variables] * mentors)
        current, batch = jax.device_put(first, may_alias=False), batch_for(method)
        train_step = step.compile_step(model, descent, 0.99)

        def run() -> object:
            nonlocal current
            current, _ = train_step(method, current, batch)
            return current

        return timer(run, options.rounds)

    timers, kinds = {}, set()
    for name in options.methods:
        shape = {
            k: recipes.NEEDS.get(name, {}).get(f"model.{k}", False) for k in ("auxiliary", "cosine")
        }
        model = models.build_network(
            options.model, options.classes, Compute.here(), frozen_share=0.75, **shape
        )
        for stage in methods.build_method(taxonomy, True, name).stages():
            method, mentors = stage.method.at(1.0), len(stage.mentors)
            if type(method) in kinds:
                continue
            kinds.add(type(method))
            calls = calls_of(method, model, initial_variables(model, "", 0), batch_for(method))
            own = [time_step(m, model, mentors) for m in (method, Passes(taxonomy, True, calls))]
            if each := method.init(model, 0).get("discriminators"):
                own.append(time_discriminators(model, each, options))
            timers[name, stage.name] = own
    turns.wait(options)

    rows = [("method", "stage", "ms a step", "its passes", "ratio")]
    for title, (step_timer, *parts) in timers.items():
        whole, bare = step_timer(), sum(part() for part in parts)
        rows.append((*title, f"{whole:.0f}", f"{bare:.0f}", f"{whole / bare:.2f}"))
    print(table(rows, "<<>>>"))


if __name__ == "__main__":
    main()
