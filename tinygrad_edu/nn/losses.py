"""The losses, as modules."""

from tinygrad_edu.engine import Tensor
from tinygrad_edu.engine.subset import only, strict
from tinygrad_edu.nn import functional as F
from tinygrad_edu.nn.module import Module


class _Loss(Module):
    @strict
    def __init__(self, weight: None = None, *, reduction: str = "mean") -> None:
        only(type(self).__name__, weight=(weight, None))
        self.reduction = reduction


class _LabelLoss(_Loss):
    @strict
    def __init__(self, weight: None = None, *, ignore_index: int = -100, reduction: str = "mean") -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index


class MSELoss(_Loss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


class BCELoss(_Loss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, target, reduction=self.reduction)


class BCEWithLogitsLoss(_Loss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(input, target, reduction=self.reduction)


class NLLLoss(_LabelLoss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.nll_loss(input, target, ignore_index=self.ignore_index, reduction=self.reduction)


class CrossEntropyLoss(_LabelLoss):
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(input, target, ignore_index=self.ignore_index, reduction=self.reduction)
