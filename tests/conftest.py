import os
from pathlib import Path

import pytest

# Tests are nearly all compiling, and their arrays are tiny.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture(autouse=True, scope="session")
def private_caches(tmp_path_factory):
    """Keeps decoded images and compiled programs out of the user's cache. Weights stay in it."""
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    os.environ.setdefault("HF_HOME", str(home / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def farm(tmp_path):
    from trees import Farm

    return Farm(tmp_path / "farm")
