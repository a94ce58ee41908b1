"""DINOv2's vision transformer at one input size, with its parts named as in the official checkpoints."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.layers import Backbone, Parts, Size, attend, named, normalised

SMALL_WIDTH, BASE_WIDTH = 384, 768
PATCH_PX, TRAINED_GRID, HEAD_WIDTH, DEPTH, NORM_EPS = 14, 37, 64, 12, 1e-6
OFFICIAL_FROM_HUB = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.norm1, self.norm2 = nn.LayerNorm(width, NORM_EPS), nn.LayerNorm(width, NORM_EPS)
        self.attn: Any = named(qkv=nn.Linear(width, 3 * width), proj=nn.Linear(width, width))
        self.inputs: Any = nn.ModuleList()
        self.mlp: Any = named(fc1=nn.Linear(width, 4 * width), fc2=nn.Linear(4 * width, width))
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": torch.ones(width)}) for _ in range(2))

    def freeze(self) -> None:
        """Move the layer scales into the weights before them, and part qkv, which saves splitting its output."""
        for weight, bias in zip(self.attn.qkv.weight.chunk(3), self.attn.pop("qkv").bias.chunk(3), strict=True):
            self.inputs.append(nn.Linear(self.width, self.width))
            self.inputs[-1].load_state_dict({"weight": weight, "bias": bias})
        for layer, scale in ((self.attn.proj, self.ls1["gamma"]), (self.mlp.fc2, self.ls2["gamma"])):
            layer.weight.data, layer.bias.data = layer.weight * scale[:, None], layer.bias * scale

    def fed_forward(self, normed: Tensor) -> Tensor:
        hidden = functional.gelu(self.mlp.fc1(normed.to(self.mlp.fc1.weight.dtype)))
        result: Tensor = self.mlp.fc2(hidden).float()
        return result

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x).to(self.attn.proj.weight.dtype)
        query, key, value = (layer(normed) for layer in self.inputs)
        x = x + self.attn.proj(attend(query, key, value, self.width // HEAD_WIDTH)).float()
        return torch.add(x, self.fed_forward(self.norm2(x)))


class DinoV2(Backbone):
    """Gives normed tokens (n, 1 + patches, width), the class token first. It must be frozen once it is loaded."""

    def __init__(self, width: int, size: Size, block: Callable[[int], Block] = Block) -> None:
        super().__init__()
        self.width, self.grid = width, size[0] // PATCH_PX
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + TRAINED_GRID**2, width))
        self.patch_embed: Any = named(proj=nn.Conv2d(3, width, PATCH_PX, PATCH_PX))
        self.blocks: Any = nn.Sequential(*(block(width) for _ in range(DEPTH)))
        self.norm: nn.Module = nn.LayerNorm(width, NORM_EPS)

    def freeze(self) -> None:
        """Resample the loaded position embedding once: runtimes disagree on bicubic resizing."""
        trained = self.pos_embed[0, 1:].T.reshape(1, -1, TRAINED_GRID, TRAINED_GRID)
        # The network was trained with this scale factor; asking for an output size samples elsewhere.
        grid = functional.interpolate(trained, scale_factor=(self.grid + 0.1) / TRAINED_GRID, mode="bicubic")
        self.positions = nn.Buffer(torch.cat([self.cls_token + self.pos_embed[:, :1], grid.flatten(2).mT], 1).detach())
        for block in self.blocks:
            block.freeze()

    def halve(self) -> None:
        """Matrix products go to FP16. The residual stream and the norms, which hold outliers, stay in FP32."""
        for block in self.blocks:
            for part in (block.inputs, block.attn, block.mlp):
                part.half()

    def spread_outliers(self) -> None:
        """Turn the residual stream, so that its few huge channels are shared among all before they are rounded.

        A turn that keeps the all-ones direction keeps each token's mean and variance, so it passes through a
        layer norm whose scale and shift have been moved into the next weights.
        """
        noise = torch.randn(self.width, self.width, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
        first, second = (torch.linalg.qr(functional.pad(each[:, 1:], (1, 0), value=1))[0] for each in (noise, noise.T))
        turn = (first @ second.T).float()
        for block in self.blocks:
            for norm, readers in ((block.norm1, block.inputs), (block.norm2, [block.mlp.fc1])):
                for reader in readers:
                    reader.bias.data = reader.bias + reader.weight @ norm.bias
                    reader.weight.data = (reader.weight * norm.weight) @ turn.T
                norm.reset_parameters()
        for writer in (self.patch_embed.proj, *(each for b in self.blocks for each in (b.attn.proj, b.mlp.fc2))):
            writer.weight.data, writer.bias.data = torch.tensordot(turn, writer.weight, 1), turn @ writer.bias
        self.positions = nn.Buffer(self.positions @ turn.T)
        self.norm = nn.Sequential(_Turn(turn.T), self.norm)

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.patch_embed.proj(normalised(pixels)).reshape(-1, self.width, self.grid**2).transpose(1, 2)
        tokens: Tensor = self.norm(self.blocks(functional.pad(patches, (0, 0, 1, 0)) + self.positions))
        return tokens


class _Turn(nn.Module):
    """Written as a convolution, which quantisation leaves alone."""

    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        self.kernel = nn.Buffer(matrix[..., None].contiguous())

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.conv1d(tokens.transpose(1, 2), self.kernel).transpose(1, 2)


def patch_grid(tokens: Tensor, grid: int, width: int) -> Tensor:
    """(n, width, grid, grid), without the class token."""
    return tokens[:, 1:].transpose(1, 2).reshape(-1, width, grid, grid)


def _official_names(weights: Weights) -> Weights:
    """Hugging Face renames the tensors and splits each qkv in three."""
    renamed = {}
    for key, tensor in weights.items():
        for hub, official in OFFICIAL_FROM_HUB.items():
            key = key.replace(hub, official)
        renamed[key] = tensor
    for key in [key for key in renamed if ".query." in key]:
        parts = [key.replace("query", part) for part in ("query", "key", "value")]
        if all(part in renamed for part in parts):
            renamed[key.replace("query", "qkv")] = torch.cat([renamed.pop(part) for part in parts])
    return renamed


def build(width: int, weights: Weights, size: Size) -> Parts:
    backbone = DinoV2(width, size)
    load_strictly(backbone, _official_names(weights))
    backbone.freeze()
    return backbone, None
