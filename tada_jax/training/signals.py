"""SIGTERM and Ctrl-C, put off until the step is over and saved."""

import contextlib
import itertools
import signal
import threading
from collections.abc import Callable, Iterator

import jax
from jax.experimental.multihost_utils import reached_preemption_sync_point

_polls = itertools.count()  # the same on every host, through all stages


@contextlib.contextmanager
def stop_requests() -> Iterator[Callable[[], int]]:
    """Gives a function that tells the signal to stop for, or 0. A second one does not wait."""
    if jax.process_count() > 1:  # JAX catches SIGTERM on any host, and agrees on one step for all
        yield lambda: signal.SIGTERM if reached_preemption_sync_point(next(_polls)) else 0
        return
    received = 0

    def note(number: int, _: object) -> None:
        nonlocal received
        received = number
        signal.signal(number, earlier[number])

    allowed = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if allowed else ()
    earlier = {int(number): signal.signal(number, note) for number in numbers}
    try:
        yield lambda: received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
