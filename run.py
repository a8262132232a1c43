"""The `tada` command, runnable from a checkout."""

from tada_jax.cli import main

if __name__ == "__main__":
    main()
