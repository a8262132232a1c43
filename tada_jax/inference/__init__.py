"""Using a trained network: scores, masks, pseudo-labels and export."""
