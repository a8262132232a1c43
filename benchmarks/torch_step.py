"""The steps of `tada` and `tada_plus` in PyTorch: the same networks, batch and passes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import torch_models, torch_ops
from benchmarks.torch_trainer import Batch, Trainer, Uniform
from tada_jax.models.segmenter import Segmenter
from tada_jax.sampling.batches import Crops
from tada_jax.taxonomy import PADDING, UNLABELLED, Taxonomy


class Projection(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(depth, depth), nn.Linear(depth, 256)
        self.scale, self.bias = nn.Parameter(torch.ones(depth)), nn.Parameter(torch.zeros(depth))

    def forward(self, samples: Tensor, valid: Tensor) -> Tensor:
        x, weights = self.hidden(samples).float(), valid[:, None] / valid.sum().clamp(min=1)
        x = x - (weights * x).sum(0)
        x = x * ((weights * x * x).sum(0) + 1e-5).rsqrt()
        return self.output((x * self.scale + self.bias).relu())


class FineTuner(Trainer):
    """Passes share a call as ours do, unless the form says `apart`."""

    def __init__(
        self, like: Segmenter, taxonomy: Taxonomy, method: str, form: str, device: str
    ) -> None:
        extra = Projection(like.backbone.depth) if method == "tada" else nn.Identity()
        super().__init__(torch_models.Segmenter(like), extra, form, device, sgd=method == "tada")
        self.method, self.classes = method, like.classes
        self.align_corners, self.sources = like.align_corners, len(taxonomy.source)
        self.choices = torch.tensor(taxonomy.choices, device=device).long()
        self.allowed = torch.tensor(taxonomy.allowed, device=device)
        if "compile" in self.words:
            self.student.compile(dynamic=False)
            self.teacher.compile(dynamic=False)
            for name in ("predict", "pixel_losses", "perturb", "contrast", "plus_loss"):
                setattr(self, name, torch.compile(getattr(self, name)))

    def loss(self, batch: Batch, uniform: Uniform) -> Tensor:
        return getattr(self, self.method)(batch, uniform)

    def passes(self, network: nn.Module, *inputs: Tensor) -> list[tuple[Tensor, ...]]:
        """The features and logits of each."""
        if "apart" in self.words and len(inputs) > 1:
            return [self.passes(network, images)[0] for images in inputs]
        joined = torch.cat(inputs).contiguous(memory_format=self.layout)
        return list(zip(*(x.chunk(len(inputs)) for x in self.run(network, joined, len(inputs)))))

    def upsample(self, logits: Tensor, size: tuple[int, ...]) -> Tensor:
        return functional.interpolate(
            logits.contiguous(), size, mode="bilinear", align_corners=self.align_corners
        )

    def predict(self, logits: Tensor, size: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        return tuple(self.upsample(logits, size).softmax(1).max(1))

    def pixel_losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return torch_ops.cross_entropy(self.upsample(logits, labels.shape[1:]), labels)

    def perturb(self, images: Tensor, draws: Tensor) -> Tensor:
        return torch_ops.perturb(images, draws)

    def contrast(
        self, features: Tensor, logits: Tensor, teacher: Tensor, labels: Tensor, draws: Tensor
    ) -> Tensor:
        grid = features.shape[2:]
        labels = torch_ops.at_cells(labels, grid).long()
        wrong = torch_ops.at_cells(logits.argmax(1), grid) != labels
        index, valid = torch_ops.sample_cells(labels, wrong, draws, self.classes)
        certainty = torch_ops.at_cells(teacher.softmax(1).amax(1), grid).flatten()[index]
        samples = features.permute(0, 2, 3, 1).flatten(0, 2)[index]
        embeddings = self.run(self.extra, samples, valid)
        return torch_ops.contrastive_loss(embeddings, labels.flatten()[index], valid, certainty)

    def tada(self, batch: Batch, uniform: Uniform) -> Tensor:
        """Eq. 9 after T: RL and UCT are on."""
        (source, given), (target, bounds), (shot, shot_labels) = map(unpack, batch.values())
        size = given.shape[1:]
        counts = (self.choices < UNLABELLED).sum(1)
        labels = self.choices[given, (uniform(0, *given.shape) * counts[given]).long()]
        _, predicted = self.predict(self.passes(self.teacher, source)[0][1], size)
        taken = (uniform(4, *given.shape) < 0.1) | (labels == UNLABELLED)
        labels = torch.where(self.allowed[given, predicted] & taken, predicted, labels)

        from_source = torch_ops.class_mask(labels, uniform(1, len(labels), self.classes))
        from_shot = shot_labels < self.classes
        mixed = source.where(from_source[:, None], shot.where(from_shot[:, None], target))
        mixed = self.perturb(mixed, uniform(2, 7, len(mixed)))
        (_, on_target), (_, on_mixed) = self.passes(self.teacher, target, mixed)
        confidence, pseudo_labels = self.predict(on_target, size)
        q = torch_ops.mean_over(confidence >= 0.968, bounds != PADDING)
        pseudo_labels = pseudo_labels.where(bounds != PADDING, PADDING)
        mixed_labels = labels.where(from_source, shot_labels.where(from_shot, pseudo_labels))
        trust = torch.where(from_source | from_shot, 1, q)

        (_, on_source), (features, logits) = self.passes(self.student, source, mixed)
        source_losses = self.pixel_losses(on_source, labels)
        mixed_losses = trust * self.pixel_losses(logits, mixed_labels)
        draws = uniform(3, features[:, 0].numel())
        return (
            torch_ops.mean_over(source_losses, labels < self.classes)
            + torch_ops.mean_over(mixed_losses, mixed_labels != PADDING)
            + 0.01 * self.contrast(features, logits, on_mixed, mixed_labels, draws)
        )

    def tada_plus(self, batch: Batch, uniform: Uniform) -> Tensor:
        (source, given), (target, bounds), (shot, shot_labels) = map(unpack, batch.values())
        from_source = torch_ops.class_mask(given, uniform(1, len(given), self.sources))
        from_shot = shot_labels < self.classes
        confidence, pseudo_labels = self.predict(
            self.passes(self.teacher, target)[0][1], given.shape[1:]
        )
        q = torch_ops.mean_over(confidence >= 0.968, bounds != PADDING)
        mixed = source.where(from_source[:, None], shot.where(from_shot[:, None], target))
        mixed = self.perturb(mixed, uniform(2, 7, len(mixed)))
        shot = self.perturb(shot, uniform(3, 7, len(shot)))
        labels = shot_labels.where(from_shot, pseudo_labels.where(bounds != PADDING, PADDING))
        trust = torch.where(from_source | from_shot, 1, q)
        logits = torch.cat([own for _, own in self.passes(self.student, source, mixed, shot)])
        return self.plus_loss(logits, batch, labels, from_source, trust)

    def plus_loss(
        self, logits: Tensor, batch: Batch, labels: Tensor, from_source: Tensor, trust: Tensor
    ) -> Tensor:
        given, shots, sources = batch["source"].labels.long(), batch["shots"], self.sources
        on_source, on_mixed, on_shot = self.upsample(logits, given.shape[1:]).softmax(1).chunk(3)
        candidates = self.allowed[given].permute(0, 3, 1, 2) & (given < sources)[:, None]
        source_losses = torch_ops.surprise((on_source * candidates).sum(1))
        p = on_mixed.gather(1, labels.clamp(max=self.classes - 1)[:, None])[:, 0]
        mixed_losses = torch_ops.surprise((on_mixed * candidates).sum(1).where(from_source, p))
        return (
            torch_ops.mean_over(source_losses, given < sources)
            + torch_ops.mean_over(trust * mixed_losses, from_source | (labels != PADDING))
            + torch_ops.shot_loss(on_shot, shots.labels, shots.focus.long())
        )


def unpack(crops: Crops) -> tuple[Tensor, Tensor]:
    return crops.images.permute(0, 3, 1, 2) / 255, crops.labels.long()
