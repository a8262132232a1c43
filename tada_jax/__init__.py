"""Semantic segmentation for a new domain whose classes differ from the labelled data's.

`__init__.pyi` lists the public names. Each is imported on first use, so `--help` needs no JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
