"""Pure array functions: no Flax and no config.

Images are `[batch, height, width, 3]` in [0, 1]. Logits are `[batch, classes, height, width]`,
because a reduction over a short last axis is slow on every device.
"""
