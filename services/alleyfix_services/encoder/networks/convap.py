"""Conv-AP (Ali-bey and others, 2022): fewer channels, averaged over each quarter of the picture."""

import math

from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.convnets import ResNet
from alleyfix_services.encoder.networks.layers import (
    Parts,
    Size,
    named,
)


class Head(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        cells = math.ceil(size[0] / 32)
        # Adaptive pooling to 2×2, which does not export. On an odd grid the windows overlap.
        self.channel_pool, self.quarters = nn.Conv2d(2048, 128, 1), nn.AvgPool2d(cells - cells // 2, cells // 2)

    def forward(self, grid: Tensor) -> Tensor:
        return functional.normalize(self.quarters(self.channel_pool(grid)).flatten(1))


def build(weights: Weights, size: Size) -> Parts:
    backbone, head = ResNet(4), Head(size)
    load_strictly(named(backbone=named(model=backbone.layers), aggregator=head), weights)
    return backbone, head
