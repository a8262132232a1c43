"""Nested dictionaries of arrays, in which Flax keeps a network's parameters and statistics."""

from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict

Variables = dict[str, Any]


def merge(params: Variables, others: Variables) -> Variables:
    return unflatten_dict(flatten_dict(params) | flatten_dict(others))


def pick(params: Variables, like: Variables) -> Variables:
    """Those of `params` that `like` has too."""
    flat = flatten_dict(params)
    return unflatten_dict({path: flat[path] for path in flatten_dict(like)})
