"""SuperVLAD (Lu and others, 2024): four clusters and a ghost, with no centroids."""

import math
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.dinov2 import BASE_WIDTH, DinoV2, patch_grid
from alleyfix_services.encoder.networks.layers import (
    Parts,
    Size,
    cross_image_encoder,
    named,
)

CLUSTERS = 4


class Head(nn.Module):
    def __init__(self, grid: int, cross_image: bool) -> None:
        super().__init__()
        self.grid = grid
        self.aggregation: Any = named(conv=nn.Conv2d(BASE_WIDTH, CLUSTERS + 1, 1, bias=False))
        self.encoder: Any = cross_image_encoder(BASE_WIDTH) if cross_image else named(layers=nn.Identity())

    def forward(self, tokens: Tensor) -> Tensor:
        patches = functional.normalize(patch_grid(tokens, self.grid, BASE_WIDTH))
        shares = self.aggregation.conv(patches).flatten(2).softmax(1)[:, :CLUSTERS]
        clusters = functional.normalize(shares @ patches.flatten(2).transpose(1, 2), dim=2) / math.sqrt(CLUSTERS)
        return functional.normalize(self.encoder.layers(clusters).flatten(1))


def build(weights: Weights, size: Size) -> Parts:
    """From either of the authors' two files."""
    backbone = DinoV2(BASE_WIDTH, size)
    head = Head(backbone.grid, any(key.startswith("encoder.") for key in weights))
    load_strictly(named(backbone=backbone, **dict(head.named_children())), weights)
    backbone.freeze()
    return backbone, head
