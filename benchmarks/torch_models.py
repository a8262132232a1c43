"""The networks in plain PyTorch. Their backbones take the hub's checkpoints as they are."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tada_jax.models import segmenter
from tada_jax.models.backbones import dinov2, resnet
from tada_jax.models.heads import aspp


class BatchNorm(nn.BatchNorm2d):
    """Each of the `groups` passes in a batch has statistics of its own."""

    groups = 1

    def forward(self, x: Tensor) -> Tensor:
        parts = [nn.BatchNorm2d.forward(self, part) for part in x.chunk(self.groups)]
        return torch.cat(parts) if self.groups > 1 else parts[0]


class Block(nn.Module):
    def __init__(
        self, inputs: int, width: int, bottleneck: bool, stride: int, dilation: int
    ) -> None:
        super().__init__()
        if bottleneck:
            layers = [(inputs, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        else:
            layers = [(inputs, width, 3, stride), (width, width, 3, 1)]
        for index, (before, after, size, step) in enumerate(layers, 1):
            rate = dilation if size > 1 else 1
            self.add_module(
                f"conv{index}",
                nn.Conv2d(before, after, size, step, size // 2 * rate, rate, bias=False),
            )
            self.add_module(f"bn{index}", BatchNorm(after))
        self.bottleneck, self.outputs = bottleneck, layers[-1][1]
        self.downsample = nn.Identity()
        if stride > 1 or inputs != self.outputs:
            shortcut = nn.Conv2d(inputs, self.outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, BatchNorm(self.outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.bottleneck:
            y = self.bn3(self.conv3(y.relu_()))
        return y.add_(self.downsample(x)).relu_()


class ResNet(nn.Sequential):
    def __init__(self, like: resnet.ResNet) -> None:
        super().__init__()
        channels = like.widths[0]
        self.conv1 = nn.Conv2d(3, channels, 7, 2, 3, bias=False)
        self.bn1 = BatchNorm(channels)
        self.relu = nn.ReLU(inplace=True)
        self.pool = nn.MaxPool2d(3, 2, 1) if like.pool else nn.Identity()
        stages = zip(like.blocks, like.widths, resnet.STRIDES, resnet.DILATIONS)
        for stage, (count, width, stride, dilation) in enumerate(stages, 1):
            blocks = []
            for index in range(count):
                blocks.append(
                    Block(channels, width, like.bottleneck, 1 if index else stride, dilation)
                )
                channels = blocks[-1].outputs
            self.add_module(f"layer{stage}", nn.Sequential(*blocks))
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(False)


class Aspp(nn.ModuleList):
    def __init__(self, like: aspp.Aspp, depth: int) -> None:
        super().__init__(nn.Conv2d(depth, like.classes, 3, 1, rate, rate) for rate in like.rates)

    def forward(self, x: Tensor) -> Tensor:
        return sum(conv(x) for conv in self)


class Transformer(nn.Module):
    def __init__(self, like: dinov2.Dinov2) -> None:
        super().__init__()
        import transformers

        config = transformers.Dinov2Config(
            hidden_size=like.width,
            num_hidden_layers=like.blocks,
            num_attention_heads=like.width // dinov2.HEAD_WIDTH,
            image_size=dinov2.PRETRAINED_GRID * dinov2.PATCH,
        )
        self.model = transformers.Dinov2Model(config)
        frozen = round(like.frozen_share * like.blocks)
        self.model.embeddings.requires_grad_(not frozen)
        self.model.encoder.layer[:frozen].requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        grid = [round(side / dinov2.PATCH) for side in x.shape[2:]]
        x = functional.interpolate(x, [side * dinov2.PATCH for side in grid], mode="bilinear")
        return self.model(x).last_hidden_state[:, 1:].unflatten(1, grid).permute(0, 3, 1, 2)


class NormGelu(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return functional.gelu(super().forward(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


class Decoder(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        half, quarter = width // 2, width // 4
        self.coarse = nn.Conv2d(width, classes, 1, bias=False)
        self.fine = nn.Sequential(
            nn.ConvTranspose2d(width, half, 2, 2, bias=False),
            NormGelu(half, 1e-6),
            nn.ConvTranspose2d(half, quarter, 2, 2, bias=False),
            NormGelu(quarter, 1e-6),
            nn.Conv2d(quarter, quarter, 3, padding=1, bias=False),
            NormGelu(quarter, 1e-6),
            nn.Conv2d(quarter, classes, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.fine(x) + functional.interpolate(
            self.coarse(x), scale_factor=4, mode="bilinear"
        )


class Segmenter(nn.Module):
    """The twin of one of our networks. It returns features and logits, channels first."""

    def __init__(self, like: segmenter.Segmenter) -> None:
        super().__init__()
        if isinstance(like.backbone, resnet.ResNet) and isinstance(like.head, aspp.Aspp):
            self.backbone, self.head = ResNet(like.backbone), Aspp(like.head, like.backbone.depth)
        else:
            assert isinstance(like.backbone, dinov2.Dinov2)
            self.backbone = Transformer(like.backbone)
            self.head = Decoder(like.backbone.depth, like.classes)
        self.register_buffer("mean", torch.tensor(segmenter.IMAGENET_MEAN)[:, None, None])
        self.register_buffer("deviation", torch.tensor(segmenter.IMAGENET_DEVIATION)[:, None, None])
        self.norms = [module for module in self.modules() if isinstance(module, BatchNorm)]

    def forward(self, images: Tensor, groups: int = 1) -> tuple[Tensor, Tensor]:
        for norm in self.norms:
            norm.groups = groups
        features = self.backbone((images - self.mean) / self.deviation)
        return features, self.head(features).float()
