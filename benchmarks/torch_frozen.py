"""The step of `tada_frozen` in PyTorch, once self-training is on."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import torch_ops
from benchmarks.torch_trainer import Batch, Trainer, Uniform
from tada_jax.models.heads.pixels import HIDDEN, WIDE_INPUT, WIDTH
from tada_jax.ops.guided import EPSILON
from tada_jax.ops.shots import SMALLEST
from tada_jax.taxonomy import UNLABELLED, Taxonomy


def enlarge(x: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(x, size, mode="bilinear")


def guided_upsample(logits: Tensor, guide: Tensor) -> Tensor:
    def local(x: Tensor) -> Tensor:
        return functional.avg_pool2d(x.flatten(1, -3), 3, 1, 1, count_include_pad=False).view_as(x)

    def shrink(x: Tensor) -> Tensor:
        return functional.avg_pool2d(x, guide.shape[2] // logits.shape[2])

    colours, size = shrink(guide), guide.shape[2:]
    squares = shrink((guide[:, None] * guide[:, :, None]).flatten(1, 2)).unflatten(1, (3, 3))
    mean, floor = local(colours), EPSILON * torch.eye(3, device=guide.device)[..., None, None]
    variance = local(squares) - mean[:, None] * mean[:, :, None] + floor
    covariance = local(colours[:, :, None] * logits[:, None])
    covariance = covariance - mean[:, :, None] * local(logits)[:, None]
    cofactors = torch.linalg.cross(variance.roll(2, 1), variance.roll(1, 1), dim=2)
    inverse = cofactors / (cofactors[:, :1] * variance[:, :1]).sum(2, keepdim=True)
    slopes = (inverse[:, :, :, None] * covariance[:, None]).sum(2)

    # As in ours, one product for each row upsamples across and sums the four terms.
    down, across = (
        enlarge(torch.eye(cells, device=guide.device)[None, None], (pixels, cells))[0, 0]
        for cells, pixels in zip(logits.shape[2:], size)
    )
    rows = torch.einsum("hr,btcrk->bhtkc", down, torch.cat([logits[:, None], slopes], 1))
    factors = functional.pad((guide - enlarge(colours, size)).permute(0, 2, 3, 1), (1, 0), value=1)
    return ((factors[..., None] * across[:, None]).flatten(3) @ rows.flatten(2, 3)).permute(
        0, 3, 1, 2
    )


class Filter(nn.Conv2d):
    """3x3, with the border repeated."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3)

    def forward(self, x: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            return super().forward(functional.pad(x, (1, 1, 1, 1), "replicate"))
        # torch.compile fails on the gradient of that padding, with channels last.
        x = torch.cat([x[:, :, :1], x, x[:, :, -1:]], 2)
        return super().forward(torch.cat([x[..., :1], x, x[..., -1:]], 3))


class PixelDecoder(nn.Module):
    def __init__(self, depth: int, classes: int) -> None:
        super().__init__()
        self.cells = nn.Linear(depth, HIDDEN + classes)
        self.modulation = nn.Linear(depth, 2 * WIDTH)
        self.neighbours, self.hidden_classifier = (
            Filter(HIDDEN, HIDDEN),
            nn.Conv2d(HIDDEN, classes, 1),
        )
        self.first, self.second = Filter(12, 24), Filter(24, WIDTH)
        self.pixel, self.pixel_classifier = nn.Conv2d(WIDTH, WIDTH, 1), nn.Conv2d(WIDTH, classes, 1)

    def forward(self, x: Tensor, images: Tensor | None = None) -> list[Tensor]:
        """The coarse logits and, given the images, the fine ones. `x` has its channels last."""
        cells = self.cells(x).permute(0, 3, 1, 2)
        hidden = functional.gelu(cells[:, :HIDDEN])
        hidden = hidden + functional.gelu(self.neighbours(hidden))
        coarse = (cells[:, HIDDEN:] + self.hidden_classifier(hidden)).float()
        if images is None:
            return [coarse]
        folded = functional.pixel_unshuffle(images, 2).contiguous(memory_format=torch.channels_last)
        y = self.second(self.first((folded - 0.45) / 0.225).relu_())
        gain, shift = (0.3 * self.modulation(x).permute(0, 3, 1, 2)).chunk(2, 1)
        y = torch.addcmul(enlarge(shift, y.shape[2:]), y, enlarge(1 + gain, y.shape[2:])).relu_()
        y = self.pixel_classifier(self.pixel(y).relu_())
        with torch.autocast(x.device.type, enabled=False):
            return [coarse, guided_upsample(coarse, functional.avg_pool2d(images, 2)) + 4 * y]


def surprise(p: Tensor, allowed: Tensor) -> Tensor:
    return -((p * allowed).sum(1) + 1e-12).log() * allowed.any(1)


def dice(p: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    p, truth, pixels = p * known, truth & known, (0, 2, 3)
    overlap = (2 * (p * truth).sum(pixels) + 1) / (p.sum(pixels) + truth.sum(pixels) + 1)
    return torch_ops.mean_over(1 - overlap, truth.any(pixels))


class FrozenTrainer(Trainer):
    """Each stream takes four draws: for its colours, its dropout, its style and its label pixel."""

    def __init__(self, depth: int, taxonomy: Taxonomy, form: str, device: str) -> None:
        self.classes = len(taxonomy.target)
        super().__init__(PixelDecoder(depth, self.classes), nn.Identity(), form, device, sgd=False)
        self.mean, self.scale = torch.zeros(depth, device=device), torch.ones(depth, device=device)
        matrix = torch.tensor(taxonomy.matrix, device=device)
        self.candidates = functional.pad(matrix, (0, 0, 0, 256 - len(matrix)))
        self.consistent = torch.tensor([k == "consistent" for k in taxonomy.kinds], device=device)
        if "compile" in self.words:
            self.loss_of = torch.compile(self.loss_of, dynamic=False)  # type: ignore[method-assign]

    def loss(self, batch: Batch, uniform: Uniform) -> Tensor:
        count, *_, depth = batch["target"].features.shape
        shapes = [(4, count), (count, 1, 1, depth), (count, 1, 1, 1), (2,)] * 3
        return self.loss_of(batch, [uniform(index, *shape) for index, shape in enumerate(shapes)])

    def loss_of(self, batch: Batch, draws: list[Tensor]) -> Tensor:
        total = self.self_training(batch["target"].features, *draws[9:11])
        for name, (colour, drop, style, pixel) in (("shots", draws[:4]), ("source", draws[4:8])):
            crops, amounts = batch[name], (colour - 0.5) / 2
            amounts = torch.cat([amounts[:3], amounts[3:] / 5])
            images = torch_ops.jitter(crops.images.permute(0, 3, 1, 2) / 255, amounts)
            x = self.noisy(self.standard(crops.features), 0.2, drop, style)
            for logits in self.run(self.student, x, images):
                side = crops.labels.shape[1] // logits.shape[2]
                starts = torch.arange(0, crops.labels.shape[1], side, device=self.device)
                down, across = starts + (pixel[:, None] * side).long()
                p, labels = logits.softmax(1), crops.labels[:, down][:, :, across].long()
                total = total + (
                    self.shots(p, labels, crops.complete)
                    if name == "shots"
                    else self.source(p, labels)
                )
        return total

    def standard(self, features: Tensor) -> Tensor:
        return (features - self.mean) * (WIDE_INPUT * self.scale)

    def noisy(self, x: Tensor, dropout: float, drop: Tensor, style: Tensor) -> Tensor:
        amount = 0.5 * torch.special.ndtri(style.clamp(min=1e-7))
        return torch.addcmul(
            amount * x.mean((1, 2), True).roll(1, 0), x, (drop >= dropout) / (1 - dropout)
        )

    def shots(self, p: Tensor, labels: Tensor, complete: Tensor) -> Tensor:
        truth = labels[:, None] == torch.arange(self.classes, device=self.device)[:, None, None]
        marked, complete = labels < self.classes, complete[:, :, None, None]
        allowed = truth | ((labels == UNLABELLED)[:, None] & ~complete)
        errors = surprise(p, allowed)
        each = (errors * marked).sum((1, 2)) / marked.sum((1, 2)).clamp(
            min=SMALLEST * marked[0].numel()
        )
        return (
            errors.mean()
            + 0.05 * each.mean()
            + 0.5 * dice(p, truth, complete & allowed.any(1, True))
        )

    def source(self, p: Tensor, labels: Tensor) -> Tensor:
        allowed = self.candidates[labels].permute(0, 3, 1, 2)
        labelled = allowed.any(1)
        overlap = dice(p, allowed, self.consistent[:, None, None] & labelled[:, None])
        return 0.5 * torch_ops.mean_over(surprise(p, allowed), labelled) + 0.25 * overlap

    def self_training(self, features: Tensor, drop: Tensor, style: Tensor) -> Tensor:
        x = self.standard(features)
        p = self.run(self.teacher, x)[0].softmax(1)
        p = p / (p.mean((0, 2, 3), True) + 0.02 / self.classes).sqrt()
        best, labels = p.max(1)
        (logits,) = self.run(self.student, self.noisy(x, 0.8, drop, style))
        return (torch_ops.cross_entropy(logits, labels) * (best >= 0.5 * p.sum(1))).mean()
