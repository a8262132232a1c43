"""What every PyTorch peer does around its loss, in each form that may be its fastest."""

import abc
import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Batch = dict[str, Any]
Uniform = Callable[..., Tensor]  # takes the number of the draw within the step, and a shape

MULTIPLYING = (nn.Linear, nn.Conv2d, nn.ConvTranspose2d)


class Trainer(abc.ABC):
    """A student, its moving average, and a fused optimiser.

    `form` has the words of benchmarks/step.py. In bfloat16 the networks hold their weights in it,
    and the optimiser float32 copies, so that a step casts each weight once and not in every pass.
    """

    def __init__(
        self, student: nn.Module, extra: nn.Module, form: str, device: str, sgd: bool
    ) -> None:
        self.device, self.words = device, form.split("-")
        self.half = "bfloat16" in self.words
        self.layout = torch.contiguous_format if form == "float32" else torch.channels_last
        self.student = student.to(device, memory_format=self.layout)  # type: ignore[call-overload]
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.extra = extra.to(device)
        pairs = zip(self.student.parameters(), self.teacher.parameters())
        self.trained, self.averaged = map(list, zip(*(p for p in pairs if p[0].requires_grad)))
        self.trained += extra.parameters()

        self.exact, self.exact_average = self.trained, self.averaged
        if self.half:
            self.exact = [weight.detach().clone() for weight in self.trained]
            self.exact_average = [weight.clone() for weight in self.averaged]
            for weight in self.exact:
                weight.grad = torch.zeros_like(weight)
            for module in (*self.student.modules(), *self.teacher.modules(), *extra.modules()):
                if isinstance(module, MULTIPLYING):
                    module.bfloat16()
        self.optimizer = (
            torch.optim.SGD(self.exact, 2.5e-4, 0.9, weight_decay=5e-4, fused=True)
            if sgd
            else torch.optim.AdamW(self.exact, 1e-5, fused=True, capturable="graphs" in self.words)
        )
        self._graph: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    @abc.abstractmethod
    def loss(self, batch: Batch, uniform: Uniform) -> Tensor: ...

    def step(self, batch: Batch) -> Tensor:
        """With graphs, the whole step is recorded once, so `batch` must stay the same tensors."""
        if "graphs" not in self.words:
            return self._step(batch)
        if not self._graph:
            with torch.cuda.stream(torch.cuda.Stream()):  # as PyTorch asks before recording
                torch.cuda.synchronize()
                for _ in range(3):
                    self._step(batch)
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                self._graph = graph, self._step(batch)
        self._graph[0].replay()
        return self._graph[1]

    def run(self, network: Callable[..., Any], *inputs: Any) -> Any:
        with torch.autocast(self.device, torch.bfloat16, self.half, cache_enabled=False):
            return network(*inputs)

    def _step(self, batch: Batch) -> Tensor:
        loss = self.loss(batch, lambda _, *shape: torch.rand(shape, device=self.device))
        loss.backward()
        with torch.no_grad():
            if self.half:
                used = [
                    (e.grad, w.grad) for e, w in zip(self.exact, self.trained) if w.grad is not None
                ]
                torch._foreach_copy_(*map(list, zip(*used)))
            self.optimizer.step()
            torch._foreach_lerp_(self.exact_average, self.exact[: len(self.averaged)], 0.01)
            if self.half:
                torch._foreach_copy_(self.trained, self.exact)
                torch._foreach_copy_(self.averaged, self.exact_average)
        for weight in self.trained:
            weight.grad = None
        return loss.detach()
