"""From a task's files to batches of crops. It runs on the host, in NumPy."""
