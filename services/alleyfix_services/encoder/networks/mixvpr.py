"""MixVPR (Ali-bey and others, 2023): each channel's map is mixed by small perceptrons."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.convnets import ResNet
from alleyfix_services.encoder.networks.layers import Parts, Size, named

CHANNELS, POSITIONS, MIXERS, ROWS = 1024, 400, 4, 4


def _mixer() -> nn.Module:
    layers = nn.LayerNorm(POSITIONS), nn.Linear(POSITIONS, POSITIONS), nn.ReLU(), nn.Linear(POSITIONS, POSITIONS)
    return named(mix=nn.Sequential(*layers))


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix: Any = nn.ModuleList(_mixer() for _ in range(MIXERS))
        self.channel_proj, self.row_proj = nn.Linear(CHANNELS, CHANNELS), nn.Linear(POSITIONS, ROWS)

    def forward(self, grid: Tensor) -> Tensor:
        x = grid.flatten(2)
        for mixer in self.mix:
            x = x + mixer.mix(x)
        return functional.normalize(self.row_proj(self.channel_proj(x.transpose(1, 2)).transpose(1, 2)).flatten(1))


def build(weights: Weights, size: Size) -> Parts:
    backbone, head = ResNet(3), Head()
    load_strictly(named(backbone=named(model=backbone.layers), aggregator=head), weights)
    return backbone, head
