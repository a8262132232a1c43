"""The settings of a run: their declarations, config files, and automatic choices."""
