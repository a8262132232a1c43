"""The training step as a PyTorch user would write it: the same networks, batch and passes."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import torch_models, torch_ops
from tada_jax.models.segmenter import Segmenter
from tada_jax.sampling.batches import Crops
from tada_jax.taxonomy import PADDING, UNLABELLED, Taxonomy

Uniform = Callable[..., Tensor]  # takes the number of the draw within the step, and a shape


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


class Trainer:
    """`form` is float32, bfloat16 (autocast, channels-last), compile, or compile-graphs."""

    def __init__(
        self, like: Segmenter, taxonomy: Taxonomy, method: str, form: str, device: str
    ) -> None:
        self.device, self.half, self.classes = device, form != "float32", like.classes
        self.layout = torch.channels_last if self.half else torch.contiguous_format
        self.align_corners, self.sources = like.align_corners, len(taxonomy.source)
        self.student = torch_models.Segmenter(like).to(device, memory_format=self.layout)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.projection = Projection(like.backbone.depth).to(device)
        self.choices = torch.tensor(taxonomy.choices, device=device).long()
        self.allowed = torch.tensor(taxonomy.allowed, device=device)
        self.loss = getattr(self, method)

        pairs = zip(self.student.parameters(), self.teacher.parameters())
        self.trained, self.averaged = map(list, zip(*(p for p in pairs if p[0].requires_grad)))
        heads = [*self.student.head.parameters(), *self.projection.parameters()]
        backbone = [p for p in self.student.backbone.parameters() if p.requires_grad]
        groups = [{"params": backbone}, {"params": heads, "lr": 2.5e-3}]
        if method == "tada":
            self.optimizer = torch.optim.SGD(groups, 2.5e-4, 0.9, weight_decay=5e-4, fused=True)
        else:
            self.optimizer = torch.optim.AdamW(groups, 1e-5, fused=True)

        if form.startswith("compile"):
            mode = "reduce-overhead" if form == "compile-graphs" else "default"
            self.student.compile(mode=mode)
            self.teacher.compile(mode=mode)
            for name in ("predict", "pixel_losses", "perturb", "contrast"):
                setattr(self, name, torch.compile(getattr(self, name)))

    def step(self, batch: dict[str, Crops]) -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        loss = self.loss(batch, lambda _, *shape: torch.rand(shape, device=self.device))
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        with torch.no_grad():
            torch._foreach_lerp_(self.averaged, self.trained, 0.01)
        return loss.detach()

    def run(self, network: nn.Module, *inputs: Tensor) -> Any:
        if inputs[0].ndim == 4:
            inputs = (inputs[0].contiguous(memory_format=self.layout),)
        with torch.autocast(self.device, torch.bfloat16, self.half):
            return network(*inputs)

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
        embeddings = self.run(self.projection, samples, valid)
        return torch_ops.contrastive_loss(embeddings, labels.flatten()[index], valid, certainty)

    def tada(self, batch: dict[str, Crops], uniform: Uniform) -> Tensor:
        """Eq. 9 after T: RL and UCT are on."""
        (source, given), (target, bounds), (shot, shot_labels) = map(unpack, batch.values())
        size = given.shape[1:]
        counts = (self.choices < UNLABELLED).sum(1)
        labels = self.choices[given, (uniform(0, *given.shape) * counts[given]).long()]
        _, predicted = self.predict(self.run(self.teacher, source)[1], size)
        labels = torch.where(self.allowed[given, predicted], predicted, labels)

        confidence, pseudo_labels = self.predict(self.run(self.teacher, target)[1], size)
        q = torch_ops.mean_over(confidence >= 0.968, bounds != PADDING)
        from_source = torch_ops.class_mask(labels, uniform(1, len(labels), self.classes))
        from_shot = shot_labels < self.classes
        mixed = source.where(from_source[:, None], shot.where(from_shot[:, None], target))
        mixed = self.perturb(mixed, uniform(2, 7, len(mixed)))
        pseudo_labels = pseudo_labels.where(bounds != PADDING, PADDING)
        mixed_labels = labels.where(from_source, shot_labels.where(from_shot, pseudo_labels))
        trust = torch.where(from_source | from_shot, 1, q)
        on_mixed = self.run(self.teacher, mixed)[1]

        source_losses = self.pixel_losses(self.run(self.student, source)[1], labels)
        features, logits = self.run(self.student, mixed)
        mixed_losses = trust * self.pixel_losses(logits, mixed_labels)
        draws = uniform(3, features[:, 0].numel())
        return (
            torch_ops.mean_over(source_losses, labels < self.classes)
            + torch_ops.mean_over(mixed_losses, mixed_labels != PADDING)
            + 0.01 * self.contrast(features, logits, on_mixed, mixed_labels, draws)
        )

    def tada_plus(self, batch: dict[str, Crops], uniform: Uniform) -> Tensor:
        (source, given), (target, bounds), (shot, shot_labels) = map(unpack, batch.values())
        size, sources = given.shape[1:], self.sources
        from_source = torch_ops.class_mask(given, uniform(1, len(given), sources))
        from_shot = shot_labels < self.classes
        confidence, pseudo_labels = self.predict(self.run(self.teacher, target)[1], size)
        q = torch_ops.mean_over(confidence >= 0.968, bounds != PADDING)
        mixed = source.where(from_source[:, None], shot.where(from_shot[:, None], target))
        mixed = self.perturb(mixed, uniform(2, 7, len(mixed)))
        shot = self.perturb(shot, uniform(3, 7, len(shot)))

        # With no BatchNorm in this network, one batch serves all three passes.
        logits = self.upsample(self.run(self.student, torch.cat([source, mixed, shot]))[1], size)
        on_source, on_mixed, on_shot = logits.softmax(1).chunk(3)
        candidates = self.allowed[given].permute(0, 3, 1, 2) & (given < sources)[:, None]
        source_losses = torch_ops.surprise((on_source * candidates).sum(1))
        labels = shot_labels.where(from_shot, pseudo_labels.where(bounds != PADDING, PADDING))
        p = on_mixed.gather(1, labels.clamp(max=self.classes - 1)[:, None])[:, 0]
        mixed_losses = torch_ops.surprise((on_mixed * candidates).sum(1).where(from_source, p))
        mixed_losses = mixed_losses * torch.where(from_source | from_shot, 1, q)
        return (
            torch_ops.mean_over(source_losses, given < sources)
            + torch_ops.mean_over(mixed_losses, from_source | (labels != PADDING))
            + torch_ops.shot_loss(on_shot, shot_labels, batch["shots"].focus.long())
        )


def unpack(crops: Crops) -> tuple[Tensor, Tensor]:
    return crops.images.permute(0, 3, 1, 2) / 255, crops.labels.long()
