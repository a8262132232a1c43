"""What the user wrote: the task file, its descriptions and classes, and the files that it names."""
