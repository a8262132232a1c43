"""The pretrained part of a network: from an image to a grid of features."""
