"""CricaVPR (Lu and others, 2024): DINOv2 with convolutional adapters, pooled over a pyramid of regions."""

from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.dinov2 import BASE_WIDTH, PATCH_PX, Block, DinoV2, patch_grid
from alleyfix_services.encoder.networks.layers import GeM, Parts, Size, cross_image_encoder, named

ADAPTER_WIDTH, ADAPTER_SHARE = 384, 0.2
CUTS = ((0, 8, None), (0, 5, 11, None))  # Fixed by the authors for a grid of 16.


class Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.conv, self.bn = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.BatchNorm2d(outputs, 1e-3)

    def forward(self, grid: Tensor) -> Tensor:
        return torch.relu(self.bn(self.conv(grid)))


class Adapter(nn.Module):
    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.D_fc1, self.D_fc2 = nn.Linear(BASE_WIDTH, ADAPTER_WIDTH), nn.Linear(ADAPTER_WIDTH, BASE_WIDTH)
        self.branch1 = Unit(ADAPTER_WIDTH, 192, 1)
        self.branch2, self.branch3 = (nn.Sequential(Unit(ADAPTER_WIDTH, 24, 1), Unit(24, 96, side)) for side in (3, 5))

    def forward(self, normed: Tensor) -> Tensor:
        inner = self.D_fc1(normed).relu()
        grid = patch_grid(inner, self.grid, ADAPTER_WIDTH)
        mixed = torch.cat([branch(grid) for branch in (self.branch1, self.branch2, self.branch3)], 1)
        patches = mixed.reshape(-1, ADAPTER_WIDTH, self.grid**2).transpose(1, 2)
        result: Tensor = self.D_fc2(torch.cat([inner[:, :1], patches], 1) + inner)
        return result


class AdaptedBlock(Block):
    def __init__(self, width: int, grid: int) -> None:
        super().__init__(width)
        self.adapter = Adapter(grid)

    def fed_forward(self, normed: Tensor) -> Tensor:
        adapted: Tensor = ADAPTER_SHARE * self.ls2["gamma"] * self.adapter(normed)
        return super().fed_forward(normed) + adapted


class Head(nn.Module):
    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid, self.pool = grid, GeM()
        self.encoder: Any = cross_image_encoder(BASE_WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        grid, regions = patch_grid(tokens, self.grid, BASE_WIDTH), [tokens[:, 0]]
        for cuts in CUTS:
            spans = [slice(*ends) for ends in pairwise(cuts)]
            regions += [self.pool(grid[:, :, rows, columns]) for rows, columns in product(spans, spans)]
        return functional.normalize(self.encoder.layers(torch.stack(regions, 1)).flatten(1))


def build(weights: Weights, size: Size) -> Parts:
    grid = size[0] // PATCH_PX
    backbone, head = DinoV2(BASE_WIDTH, size, lambda width: AdaptedBlock(width, grid)), Head(grid)
    load_strictly(named(backbone=backbone, aggregation=nn.ModuleDict({"1": head.pool}), encoder=head.encoder), weights)
    backbone.freeze()
    return backbone, head
