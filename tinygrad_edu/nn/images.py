"""Layers for images, which are (batch, channels, height, width)."""

import math
from typing import Any

from tinygrad_edu import ops
from tinygrad_edu.engine import Tensor
from tinygrad_edu.engine.subset import only, strict
from tinygrad_edu.nn import functional as F
from tinygrad_edu.nn.functional.images import Size, pair
from tinygrad_edu.nn.init import default_parameter
from tinygrad_edu.nn.module import Module, Parameter
from tinygrad_edu.ops.operands import need_tensor


class Conv2d(Module):
    @strict
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        only("Conv2d", groups=(groups, 1))
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride = pair("kernel_size", kernel_size), pair("stride", stride)
        self.padding = padding if isinstance(padding, str) else pair("padding", padding, least=0)
        self.dilation = pair("dilation", dilation)
        fan_in = in_channels * math.prod(self.kernel_size)
        self.weight = default_parameter(fan_in, out_channels, in_channels, *self.kernel_size)
        self.bias = default_parameter(fan_in, out_channels) if bias else None
        self.to(device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.conv2d(
            input, self.weight, self.bias, stride=self.stride, padding=self.padding, dilation=self.dilation
        )


class ConvTranspose2d(Module):
    @strict
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        only("ConvTranspose2d", groups=(groups, 1))
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride = pair("kernel_size", kernel_size), pair("stride", stride)
        self.padding, self.dilation = pair("padding", padding, least=0), pair("dilation", dilation)
        self.output_padding = pair("output_padding", output_padding, least=0)
        fan_in = out_channels * math.prod(self.kernel_size)  # PyTorch always counts the weight's dim 1
        self.weight = default_parameter(fan_in, in_channels, out_channels, *self.kernel_size)
        self.bias = default_parameter(fan_in, out_channels) if bias else None
        self.to(device=device, dtype=dtype)

    @strict
    def forward(self, input: Tensor) -> Tensor:
        return F.conv_transpose2d(
            input,
            self.weight,
            self.bias,
            stride=self.stride,
            padding=self.padding,
            output_padding=self.output_padding,
            dilation=self.dilation,
        )


class MaxPool2d(Module):
    @strict
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.ceil_mode = padding, dilation, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return F.max_pool2d(
            input,
            kernel_size=self.kernel_size,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            ceil_mode=self.ceil_mode,
        )


class BatchNorm2d(Module):
    @strict
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = Parameter(ops.ones(num_features)) if affine else None
        self.bias = Parameter(ops.zeros(num_features)) if affine else None
        self.register_buffer("running_mean", ops.zeros(num_features) if track_running_stats else None)
        self.register_buffer("running_var", ops.ones(num_features) if track_running_stats else None)
        self.register_buffer("num_batches_tracked", ops.tensor(0) if track_running_stats else None)
        self.track_running_stats = track_running_stats
        self.to(device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        need_tensor("BatchNorm2d", input)
        if input.ndim != 4:
            raise ValueError(f"BatchNorm2d takes (batch, channels, height, width), not shape {input.shape}")
        if self.running_mean is None or (self.training and not self.track_running_stats):
            return F.batch_norm(input, None, None, self.weight, self.bias, training=True, eps=self.eps)
        # With no momentum, the running statistics are the plain average over all batches.
        momentum = 1 / (int(self.num_batches_tracked) + 1) if self.momentum is None else self.momentum
        y = F.batch_norm(
            input,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training,
            momentum,
            self.eps,
        )
        if self.training:
            self.num_batches_tracked.array += 1
        return y
