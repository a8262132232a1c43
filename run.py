"""The `tada` command, runnable from a checkout."""

from tada_jax.cli import launch

if __name__ == "__main__":
    launch()
