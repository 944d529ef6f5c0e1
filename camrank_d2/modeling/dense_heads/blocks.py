"""Layers that the decoders share. Tensors are (N, C, H, W)."""

from collections.abc import Sequence

import torch
from detectron2.layers import Conv2d
from torch import Tensor, nn
from torch.nn import functional as F


def resize(x: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    if tuple(x.shape[-2:]) == tuple(size):
        return x
    return F.interpolate(x, size=tuple(size), mode="bilinear", align_corners=align_corners)


def conv_bn(
    inputs: int, outputs: int, kernel: int, *, stride: int = 1, dilation: int = 1, relu: bool = True
) -> Conv2d:
    return Conv2d(
        inputs,
        outputs,
        kernel,
        stride=stride,
        padding=dilation * (kernel // 2),
        dilation=dilation,
        bias=False,
        norm=nn.BatchNorm2d(outputs),
        activation=F.relu_ if relu else None,
    )


def logit_head(inputs: int, kernel: int = 1) -> nn.Conv2d:
    """Starts near the background, which is most of any map."""
    head = nn.Conv2d(inputs, 1, kernel, padding=kernel // 2)
    assert head.bias is not None
    nn.init.constant_(head.bias, -2.0)
    return head


class PositionAttention(nn.Module):
    """PAM's term: gamma times spatial self-attention, without the input."""

    def __init__(self, channels: int, max_key_side: int = 0) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, channels // 8, 1)
        self.key = nn.Conv2d(channels, channels // 8, 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.gamma = nn.Parameter(torch.zeros(1))
        self.max_key_side = max_key_side

    def forward(self, x: Tensor) -> Tensor:
        side = int(max(x.shape[-2:]))
        pool = -(-side // (self.max_key_side or side))
        context = F.avg_pool2d(x, pool, ceil_mode=True) if pool > 1 else x
        query, key, value = (
            part.flatten(2).transpose(1, 2).unsqueeze(1)
            for part in (self.query(x), self.key(context), self.value(context))
        )
        # The fused kernels, which never store the attention matrix, want equal widths.
        padding = (0, self.value.out_channels - self.key.out_channels)
        query, key = F.pad(query, padding).contiguous(), F.pad(key, padding).contiguous()
        result = F.scaled_dot_product_attention(query, key, value.contiguous(), scale=1.0)
        return self.gamma.to(x.dtype) * result[:, 0].transpose(1, 2).reshape(x.shape)


class ChannelAttention(nn.Module):
    """CAM's term: gamma times channel self-attention, without the input."""

    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        # Sums over thousands of pixels go into a softmax: half precision would scramble them.
        with torch.autocast(x.device.type, enabled=False):
            pixels = x.float().flatten(2).transpose(1, 2)  # (N, HW, C)
            weights = (-pixels.transpose(1, 2) @ pixels).softmax(-1)  # the row maximum cancels
            result = pixels @ (self.gamma * weights).transpose(1, 2)
        return result.transpose(1, 2).reshape(x.shape).to(x.dtype)


class DualAttention(nn.Module):
    """`input_weight * x` plus the PAM and CAM terms. CANet counts the input twice."""

    def __init__(self, channels: int, max_key_side: int = 0, input_weight: int = 1) -> None:
        super().__init__()
        self.position = PositionAttention(channels, max_key_side)
        self.channel = ChannelAttention()
        self.input_weight = input_weight

    def forward(self, x: Tensor) -> Tensor:
        return self.input_weight * x + self.position(x) + self.channel(x)


class DilatedSum(nn.Module):
    """Parallel dilated 3x3 convolutions, summed."""

    def __init__(self, inputs: int, outputs: int, dilations: Sequence[int] = (3, 6, 12, 18)):
        super().__init__()
        convs = [nn.Conv2d(inputs, outputs, 3, padding=d, dilation=d) for d in dilations]
        for conv in convs:
            nn.init.normal_(conv.weight, std=0.01)
        self.convs = nn.ModuleList(convs)

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (conv(x) for conv in self.convs)
        return sum(others, first)


def dilated_head(inputs: int) -> DilatedSum:
    return DilatedSum(inputs, 1, (6, 12, 18, 24))


def triple_conv(inputs: int, outputs: int) -> nn.Sequential:
    shapes = ((inputs, 1), (outputs, 3), (outputs, 3))
    return nn.Sequential(*(conv_bn(width, outputs, k, relu=False) for width, k in shapes))


class RCAB(nn.Module):
    """Residual channel attention block (Zhang et al. 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1)
        self.squeeze = nn.Conv2d(channels, channels // 16, 1)
        self.excite = nn.Conv2d(channels // 16, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.conv2(F.relu(self.conv1(x)))
        gate = self.excite(F.relu(self.squeeze(residual.mean((2, 3), keepdim=True))))
        return x + residual * gate.sigmoid()


class DenseASPP(nn.Module):
    """Dilated layers that each read all earlier ones (Yang et al. 2018)."""

    def __init__(self, inputs: int, width: int, dilations: Sequence[int] = (3, 6, 12, 18, 24)):
        super().__init__()
        growth = width // 2
        self.layers = nn.ModuleList(
            nn.Sequential(
                conv_bn(inputs + index * growth, width, 1),
                conv_bn(width, growth, 3, dilation=dilation),
            )
            for index, dilation in enumerate(dilations)
        )
        self.project = conv_bn(inputs + len(dilations) * growth, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, layer(x)], 1)
        return self.project(x)


class Residual(nn.Module):
    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.conv1 = conv_bn(channels, channels, 3, dilation=dilation)
        self.conv2 = conv_bn(channels, channels, 3, relu=False)
        nn.init.constant_(self.conv2.norm.weight, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu_(x + self.conv2(self.conv1(x)))
