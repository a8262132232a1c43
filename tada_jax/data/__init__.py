"""Pixels: decoding images and their annotations, and caching them. It knows of no task."""
