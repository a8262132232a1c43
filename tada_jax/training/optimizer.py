"""SGD, Adam and AdamW. The backbone has one rate and everything else another."""

from typing import Any

import jax
import jax.numpy as jnp
import optax


def build_optimizer(
    steps: int,
    name: str,
    backbone_rate: float,
    head_rate: float,
    weight_decay: float,
    warmup: float,
    power: float,
    stop_at: float = 1.0,
    scale: float = 1.0,
    own: dict[str, optax.GradientTransformation] | None = None,
) -> optax.GradientTransformation:
    """Rates rise over the first `warmup` share of the steps, and decay as
    `scale` (1 - `stop_at` t / steps)^power. The groups in `own` bring their own optimisers."""

    def schedule(step: Any) -> jax.Array:
        rise = jnp.minimum((step + 1) / max(warmup * steps, 1), 1)
        return scale * rise * (1 - stop_at * step / steps) ** power

    def descend(updates: Any, _: Any) -> Any:
        return {
            group: optax.tree.scale(-(backbone_rate if group == "backbone" else head_rate), tree)
            for group, tree in updates.items()
        }

    def matrices(params: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf.ndim > 1, params)

    directions = {
        "sgd": [optax.add_decayed_weights(weight_decay), optax.trace(0.9)],
        "adam": [optax.add_decayed_weights(weight_decay), optax.scale_by_adam()],
        "adamw": [optax.scale_by_adam(), optax.add_decayed_weights(weight_decay, matrices)],
    }
    scheduled = optax.scale_by_schedule(schedule)
    main = optax.chain(*directions[name], scheduled, optax.stateless(descend))
    if not own:
        return main
    each = {"main": main} | {group: optax.chain(own[group], scheduled) for group in own}
    return optax.partition(each, lambda groups: {g: g if g in own else "main" for g in groups})
