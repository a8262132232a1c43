import gc
import os
import sys
from pathlib import Path

import jaxtyping
import pytest

# Tests are nearly all compiling, and their arrays are tiny.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
os.environ["JAX_PLATFORMS"] = "cpu"
gc.set_threshold(100_000)  # tracing makes many objects, and few of them are garbage
# All the tests' processes share their compiled programs, and so does the next run of the tests.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parent.parent / ".pytest_cache/jax")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"
if sys.version_info < (3, 15):  # checks arrays' shapes, with a hook that fails on 3.15
    jaxtyping.install_import_hook("tada_jax.ops", "beartype.beartype")


@pytest.fixture(autouse=True, scope="session")
def private_caches(tmp_path_factory):
    """Keeps decoded images out of the user's cache. Weights stay in it."""
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    os.environ.setdefault("HF_HOME", str(home / "huggingface"))
    os.environ.setdefault("UV_CACHE_DIR", str(home / "uv"))
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ["XDG_CACHE_HOME"] = str(shared / "cache")


@pytest.fixture
def farm(tmp_path):
    from trees import Farm

    return Farm(tmp_path / "farm")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    from trees import LEARNED, Farm

    root = tmp_path_factory.mktemp("trained")
    farm = Farm(root / "farm")
    return farm, farm.train(root / "run", **LEARNED)
