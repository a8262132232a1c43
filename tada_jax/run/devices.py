"""The devices and hosts present, and how a batch is laid over them."""

import contextlib
import ctypes
import itertools
import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tada_jax.bounds import AUTO
from tada_jax.console import log
from tada_jax.data.cache import cache_home
from tada_jax.errors import UserError
from tada_jax.models.compute import Compute

COMPILED_BYTES = 2 * 10**9  # past it, the programs that were used longest ago are dropped
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
KEPT_BYTES = 2**31 - 1  # larger blocks of freed memory go back to the system
PATIENCE_MS = 7 * 24 * 3600 * 1000

_barriers = itertools.count()  # each needs a name of its own


def prepare() -> None:
    """For the start of a command, before JAX has computed anything."""
    keep_compiled_programs()
    keep_freed_memory()


def keep_compiled_programs() -> None:
    """Switches JAX's persistent compilation cache on, unless the user has placed it already."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_home() / "compiled"))
        jax.config.update("jax_compilation_cache_max_size", COMPILED_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.01)


def keep_freed_memory() -> None:
    """XLA asks for its scratch memory anew in every call, and glibc would have the kernel map and
    clear it each time. On a CPU that is up to a third of a step.

    Only the main thread's heap keeps large blocks, so programs must start on that thread. JAX
    takes that setting only before its first computation.
    """
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.default_backend() == "cpu" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, KEPT_BYTES):  # an old glibc refuses
            mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


def announce(dtype: str = AUTO) -> None:
    """Says what the work runs on, and warns of a GPU that goes unused."""
    if jax.process_index() == 0:
        kind = jax.local_devices()[0].device_kind
        log.info(f"Running on {jax.device_count()} x {kind} in {Compute.here(dtype).dtype}")
    hidden = os.environ.get("JAX_PLATFORMS") == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in (
        "",
        "-1",
    )
    if jax.default_backend() == "cpu" and shutil.which("nvidia-smi") and not hidden:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False)
        if listing.stdout.startswith(b"GPU"):
            log.warning(
                "this machine has an NVIDIA GPU that JAX cannot use. "
                'Install its CUDA build: pip install "jax[cuda13]"'
            )


def join_hosts(cluster: str) -> None:
    """Joins the other processes by `HOST:PORT,COUNT,RANK`, or as Slurm or a pod says if AUTO."""
    try:
        if cluster == AUTO:
            jax.distributed.initialize()
        else:
            address, count, rank = cluster.split(",")
            jax.distributed.initialize(address, int(count), int(rank))
    except ValueError as error:
        raise UserError(
            f"cannot join the other hosts ({error}). Outside Slurm and TPU pods, "
            "pass --distributed=HOST:PORT,COUNT,RANK."
        ) from error


@contextlib.contextmanager
def others_waiting(name: str) -> Iterator[None]:
    """For work that only the first host has. The others stay until it is over, however long.

    JAX's own barriers give up after minutes. A host that dies is still noticed, by its heartbeat.
    """
    try:
        yield
    finally:
        if jax.process_count() > 1:
            from orbax.checkpoint.multihost import get_barrier_sync_fn  # slow to import

            get_barrier_sync_fn()(key=f"{name}_{next(_barriers)}", timeout_ms=PATIENCE_MS)


class Layout:
    """Data parallelism: every device has the whole state and a slice of the batch."""

    def __init__(self, batch: int) -> None:
        if batch % (count := jax.device_count()):
            raise UserError(
                f"a batch of {batch} does not divide over {count} devices. Pass "
                f"--config.batch={batch + -batch % count}, or set CUDA_VISIBLE_DEVICES."
            )
        mesh = Mesh(np.array(sorted(jax.devices(), key=lambda d: d.process_index)), "batch")
        self.whole = NamedSharding(mesh, PartitionSpec())
        self.sliced = NamedSharding(mesh, PartitionSpec("batch"))
        per_host = batch // jax.process_count()
        self.share = range(jax.process_index() * per_host, (jax.process_index() + 1) * per_host)

    def replicate(self, tree: Any) -> Any:
        return jax.make_array_from_process_local_data(self.whole, tree)

    def shard(self, share: Any) -> Any:
        return jax.make_array_from_process_local_data(self.sliced, share)
