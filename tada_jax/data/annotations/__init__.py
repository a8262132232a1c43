"""The labels of an image, with one reader for each format."""
