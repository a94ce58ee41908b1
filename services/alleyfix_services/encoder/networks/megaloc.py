"""MegaLoc (Berton and Masone, 2025): a wider SALAD, then a linear layer."""

from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.dinov2 import BASE_WIDTH, DinoV2
from alleyfix_services.encoder.networks.layers import Parts, Size, named
from alleyfix_services.encoder.networks.salad import CLUSTERS, SUMMARY_WIDTH, Aggregator

CLUSTER_WIDTH, DIMENSIONS = 256, 8448


class Head(nn.Module):
    def __init__(self, patches: int) -> None:
        super().__init__()
        self.agg = Aggregator(patches, CLUSTER_WIDTH)
        self.linear = nn.Linear(SUMMARY_WIDTH + CLUSTERS * CLUSTER_WIDTH, DIMENSIONS)

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.normalize(self.linear(self.agg(tokens)))


def build(weights: Weights, size: Size) -> Parts:
    backbone = DinoV2(BASE_WIDTH, size)
    head = Head(backbone.grid**2)
    renamed = {key.replace("backbone.model.", "backbone."): value for key, value in weights.items()}  # The 2025 file.
    load_strictly(named(backbone=backbone, aggregator=head), renamed)
    backbone.freeze()
    return backbone, head
