"""Spares Python's garbage collector the work that finds nothing."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """For making very many objects that are all kept. The collector would go over them again and
    again, and each time over all of JAX's too."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
