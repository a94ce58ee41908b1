"""Parts that several networks share."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.models import MEAN, STD


class Backbone(nn.Module):
    """8-bit RGB (n, height, width, 3) to FP32 features: nearly all of a network's work."""

    def halve(self) -> None:
        """Move to FP16 whatever is safe there."""
        self.half()

    def spread_outliers(self) -> None:
        """Prepare for 8-bit products, without changing the output."""


Parts = tuple[Backbone, nn.Module | None]
Size = tuple[int, int]  # Height and width.


def normalised(pixels: Tensor) -> Tensor:
    """Channels first, on ImageNet's scale."""
    mean, std = (torch.tensor(values, device=pixels.device)[:, None, None] for values in (MEAN, STD))
    return (pixels.permute(0, 3, 1, 2).float() - 255 * mean) / (255 * std)


def named(**modules: nn.Module) -> nn.ModuleDict:
    """A level of a checkpoint's names."""
    return nn.ModuleDict(modules)


class FusedAttention(torch.autograd.Function):
    """Exports as one ONNX Runtime operator, which never stores the scores. Inputs are (n, tokens, width)."""

    @staticmethod
    def forward(_: Any, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        split = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (query, key, value))
        return functional.scaled_dot_product_attention(next(split), next(split), next(split)).transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int) -> Any:
        return graph.op("com.microsoft::MultiHeadAttention", query, key, value, num_heads_i=heads).setType(query.type())


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    return cast(Tensor, cast(Any, FusedAttention).apply(query, key, value, heads))


class Attention(nn.Module):
    """With the names of PyTorch's MultiheadAttention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.in_proj_weight = nn.Parameter(torch.zeros(3 * width, width))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj, self.width, self.heads = nn.Linear(width, width), width, heads

    def projected(self, x: Tensor, part: int) -> Tensor:
        rows = slice(part * self.width, (part + 1) * self.width)
        return functional.linear(x, self.in_proj_weight[rows], self.in_proj_bias[rows])

    def forward(self, queries: Tensor, x: Tensor) -> Tensor:
        parts = self.projected(queries, 0), self.projected(x, 1), self.projected(x, 2)
        mixed: Tensor = self.out_proj(attend(*parts, self.heads))
        return mixed


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, activation: nn.Module) -> None:
        super().__init__()
        self.self_attn, self.activation = Attention(width, heads), activation
        self.linear1, self.linear2 = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def attended(self, x: Tensor) -> Tensor:
        return self.self_attn.forward(x, x)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm1(x + self.attended(x))
        result: Tensor = self.norm2(x + self.linear2(self.activation(self.linear1(x))))
        return result


class LoneImageLayer(EncoderLayer):
    """Trained to attend across a batch's images. Here each image attends to itself alone, which is just its value."""

    def attended(self, x: Tensor) -> Tensor:
        value: Tensor = self.self_attn.out_proj(self.self_attn.projected(x, 2))
        return value


def cross_image_encoder(width: int) -> nn.ModuleDict:
    return named(layers=nn.Sequential(*(LoneImageLayer(width, 16, 2048, nn.GELU()) for _ in range(2))))


class GeM(nn.Module):
    """The generalised mean of a map (n, channels, height, width) whose positions are first made unit length."""

    def __init__(self) -> None:
        super().__init__()
        self.p = nn.Parameter(torch.ones(1))

    def forward(self, grid: Tensor) -> Tensor:
        return functional.normalize(grid).clamp(min=1e-6).pow(self.p).mean((2, 3)).pow(1 / self.p)
