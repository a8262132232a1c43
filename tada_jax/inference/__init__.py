"""Using a trained network: scores and masks."""
