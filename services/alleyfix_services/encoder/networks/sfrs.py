"""SFRS (Ge and others, 2020): NetVLAD on VGG-16, then a stored PCA."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.convnets import Vgg
from alleyfix_services.encoder.networks.layers import Parts, Size, named

WIDTH, CLUSTERS, DIMENSIONS = 512, 64, 4096


class NetVlad(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.centroids = (
            nn.Conv2d(WIDTH, CLUSTERS, 1, bias=False),
            nn.Parameter(torch.zeros(CLUSTERS, WIDTH)),
        )

    def forward(self, grid: Tensor) -> Tensor:
        grid = functional.normalize(grid)
        shares = self.conv(grid).flatten(2).softmax(1)
        residuals = shares @ grid.flatten(2).transpose(1, 2) - shares.sum(2, keepdim=True) * self.centroids
        return functional.normalize(functional.normalize(residuals, dim=2).flatten(1))


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net_vlad, self.pca_layer = NetVlad(), nn.Conv2d(CLUSTERS * WIDTH, DIMENSIONS, 1)

    def forward(self, grid: Tensor) -> Tensor:
        return functional.normalize(self.pca_layer(self.net_vlad(grid)[..., None, None]).flatten(1))


def build(weights: Weights, size: Size) -> Parts:
    backbone, head = Vgg(), Head()
    load_strictly(named(base_model=named(base=backbone.layers), **dict(head.named_children())), weights)
    return backbone, head
