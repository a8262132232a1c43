"""Semantic segmentation for a new domain whose classes differ from the labelled data's."""
