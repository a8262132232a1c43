"""Where a run lives: its workdir, its checkpoints and its devices."""
