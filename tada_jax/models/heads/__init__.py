"""The part of a network that is trained from scratch: from features to logits."""
