"""The host side of training, in NumPy: from a task file to batches of crops."""
