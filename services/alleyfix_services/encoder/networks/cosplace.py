"""CosPlace and EigenPlaces (Berton and others, 2022 and 2023): one network, trained in two ways."""

from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.convnets import ResNet
from alleyfix_services.encoder.networks.layers import GeM, Parts, Size, named

WIDTH = 2048


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pool, self.project = GeM(), nn.Linear(WIDTH, WIDTH)

    def forward(self, grid: Tensor) -> Tensor:
        return functional.normalize(self.project(self.pool(grid)))


def build(weights: Weights, size: Size) -> Parts:
    backbone, head = ResNet(4, numbered=True), Head()
    aggregation = nn.ModuleDict({"1": head.pool, "3": head.project})
    load_strictly(named(backbone=backbone.layers, aggregation=aggregation), weights)
    return backbone, head
