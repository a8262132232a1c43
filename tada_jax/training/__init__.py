"""The one step and the one loop that every method runs in."""
