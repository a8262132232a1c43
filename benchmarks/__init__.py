"""Speed beside PyTorch, and tables of accuracy. Run each with `python -m benchmarks.NAME`."""
