"""Arrays as `.npy` files that many threads read at once."""

import re
from pathlib import Path

import numpy as np

from tada_jax import outputs

_HEADER = re.compile(rb"'descr': '(.*?)', 'fortran_order': False, 'shape': \((.*?)\).*\n")


def save(path: Path, array: np.ndarray) -> None:
    with outputs.atomic(path) as file:
        np.save(file, np.ascontiguousarray(array))


def load(path: str | Path) -> np.ndarray:
    """Memory-mapped. It raises ValueError for a file that is cut short.

    `np.load` is slower, since it compiles the header as Python, and each crop opens a file or two.
    """
    with open(path, "rb") as file:
        if not (header := _HEADER.search(file.read(256))):
            raise ValueError(f"{path} is not an array")
        shape = tuple(map(int, re.findall(rb"\d+", header[2])))
        return np.asarray(np.memmap(file, header[1].decode(), "r", header.end(), shape))
