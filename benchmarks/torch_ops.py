"""The step's operations in PyTorch, vectorised and with no reads back to the host.

Randomness comes in as uniform numbers, so a test can hand both frameworks the same ones.
"""

import torch
from torch import Tensor
from torch.nn import functional

from tada_jax.ops.augment import LUMA
from tada_jax.taxonomy import PADDING, UNLABELLED


def mean_over(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    labels = labels.clamp(max=UNLABELLED)
    return functional.cross_entropy(logits, labels, ignore_index=UNLABELLED, reduction="none")


def class_mask(labels: Tensor, draws: Tensor) -> Tensor:
    flat, classes = labels.flatten(1), draws.shape[1]
    present = draws.new_zeros(len(flat), 256).scatter_(1, flat, 1.0)[:, :classes] > 0
    rank = torch.where(present, draws, 2).argsort(1).argsort(1)
    chosen = rank < (present.sum(1, keepdim=True) + 1) // 2
    return functional.pad(chosen, (0, 256 - classes)).gather(1, flat).view_as(labels)


def jitter(x: Tensor, amounts: Tensor) -> Tensor:
    brightness, contrast, saturation, hue = amounts[..., None, None, None]

    def luma(x: Tensor) -> Tensor:
        return sum(weight * channel for weight, channel in zip(LUMA, x.split(1, 1)))

    x = (x * (1 + brightness)).clamp(0, 1)
    x = torch.lerp(luma(x).mean((2, 3), keepdim=True), x, 1 + contrast).clamp(0, 1)
    x = torch.lerp(luma(x), x, 1 + saturation).clamp(0, 1)
    grey, angle = x.mean(1, keepdim=True), 2 * torch.pi * hue
    x = grey + (x - grey) * angle.cos() + (x.roll(1, 1) - x.roll(-1, 1)) * angle.sin() / 3**0.5
    return x.clamp(0, 1)


def perturb(x: Tensor, draws: Tensor) -> Tensor:
    x = jitter(x, (2 * draws[3:] - 1) * 0.25 * (draws[0] < 0.8))
    blurred, sigma = draws[1:3, :, None, None, None]
    sigma = torch.where(blurred < 0.5, 0.15 + sigma, 0.01)
    taps = (-0.5 * (torch.arange(-5, 6, device=x.device) / sigma) ** 2).exp()
    taps = taps.repeat_interleave(3, 0)
    planes = x.flatten(0, 1)
    planes = torch.stack([planes, torch.ones_like(planes)])  # the ones renormalise the borders
    for kernel in (taps, taps.transpose(2, 3)):
        planes = functional.conv2d(planes, kernel, padding="same", groups=len(taps))
    return (planes[0] / planes[1]).view_as(x)


def at_cells(pixels: Tensor, grid: tuple[int, ...]) -> Tensor:
    return functional.interpolate(pixels[:, None].float(), grid, mode="nearest-exact").flatten(1)


def sample_cells(
    labels: Tensor, wrong: Tensor, draws: Tensor, classes: int
) -> tuple[Tensor, Tensor]:
    samples, bins = min(1024, labels.numel()), 2 * len(labels) * classes
    group = torch.arange(len(labels), device=labels.device)[:, None] * classes + labels
    cell_bin = torch.where(labels < classes, 2 * group + wrong, bins).flatten()
    sizes = cell_bin.new_zeros(bins + 1).scatter_add_(0, cell_bin, torch.ones_like(cell_bin))
    easy, hard = sizes[:-1].view(-1, 2).T
    quota = (samples // (easy + hard > 0).sum().clamp(min=1)).clamp(1, 100)
    take_hard = hard.minimum((quota // 2).maximum(quota - easy))
    take = functional.pad(torch.stack([quota - take_hard, take_hard], 1).flatten(), (0, 1))
    ordered, order = (cell_bin + draws.double()).sort()
    rank = torch.arange(len(order), device=order.device) - (sizes.cumsum(0) - sizes)[ordered.long()]
    kept, first = (rank < take[ordered.long()]).int().sort(descending=True, stable=True)
    return order[first[:samples]], kept[:samples] > 0


def contrastive_loss(
    embeddings: Tensor, labels: Tensor, valid: Tensor, certainty: Tensor
) -> Tensor:
    unit = functional.normalize(embeddings.float(), dim=1)
    similarity = unit @ unit.T / 0.07
    same = labels[:, None] == labels
    pairs = valid[:, None] & valid & ~torch.eye(len(valid), dtype=torch.bool, device=valid.device)
    negatives = (similarity.exp() * (pairs & ~same)).sum(1, keepdim=True)
    losses = ((similarity.exp() + negatives).log() - similarity) * certainty[:, None] * certainty
    positives = (pairs & same).sum(1)
    return mean_over((losses * (pairs & same)).sum(1) / positives.clamp(min=1), positives > 0)


def surprise(p: Tensor) -> Tensor:
    return -p.clamp(min=1e-30).log()


def shot_loss(probabilities: Tensor, labels: Tensor, focus: Tensor) -> Tensor:
    p = probabilities[torch.arange(len(focus), device=focus.device), focus] * (labels != PADDING)
    truth = labels == focus[:, None, None]
    pixels = truth.sum((1, 2))
    marked = (surprise(p) * truth).sum((1, 2)) / pixels.clamp(min=0.01 * p[0].numel())
    unmarked = mean_over(surprise(1 - p) * (labels == UNLABELLED), labels != PADDING)
    dice = 1 - (2 * (p * truth).sum((1, 2)) + 1) / (p.sum((1, 2)) + pixels + 1)
    return 0.1 * marked.mean() + unmarked + 0.5 * dice.mean()
