"""SALAD (Izquierdo and Civera, 2024): patches go to clusters by optimal transport, with a dustbin for the rest."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.dinov2 import BASE_WIDTH, DinoV2
from alleyfix_services.encoder.networks.layers import Parts, Size, named

HIDDEN, CLUSTERS, CLUSTER_WIDTH, SUMMARY_WIDTH, SINKHORN_ROUNDS = 512, 64, 128, 256, 3


def _per_patch(outputs: int) -> nn.Sequential:
    """The idle layer stands where training had dropout, which keeps the checkpoint's numbering."""
    return nn.Sequential(nn.Conv2d(BASE_WIDTH, HIDDEN, 1), nn.Identity(), nn.ReLU(), nn.Conv2d(HIDDEN, outputs, 1))


class Aggregator(nn.Module):
    """Tokens (n, 1 + patches, 768) to unit descriptors."""

    def __init__(self, patches: int, cluster_width: int = CLUSTER_WIDTH) -> None:
        super().__init__()
        self.token_features = nn.Sequential(nn.Linear(BASE_WIDTH, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, SUMMARY_WIDTH))
        self.cluster_features, self.score = _per_patch(cluster_width), _per_patch(CLUSTERS)
        self.dust_bin = nn.Parameter(torch.zeros(()))
        # Each patch and each cluster has a mass of 1, and the dustbin takes what is left.
        self.log_masses = nn.Buffer(
            torch.tensor([[0.0]] * CLUSTERS + [[math.log(patches - CLUSTERS)]]), persistent=False
        )

    def forward(self, tokens: Tensor) -> Tensor:
        patches = tokens[:, 1:].transpose(1, 2).unsqueeze(3)
        # The first row step cancels any constant in a row, so zeros serve for the dustbin's score.
        log_plan = functional.pad(self.score(patches).flatten(2), (0, 0, 0, 1))
        for _ in range(SINKHORN_ROUNDS):
            log_plan = (log_plan.log_softmax(2) + self.log_masses).log_softmax(1)
        clusters = self.cluster_features(patches).flatten(2) @ log_plan[:, :CLUSTERS].exp().transpose(1, 2)
        summary = functional.normalize(self.token_features(tokens[:, 0]))
        return functional.normalize(torch.cat([summary, functional.normalize(clusters).flatten(1)], 1))


def build(weights: Weights, size: Size) -> Parts:
    backbone = DinoV2(BASE_WIDTH, size)
    head = Aggregator(backbone.grid**2)
    load_strictly(named(backbone=named(model=backbone), aggregator=head), weights)
    backbone.freeze()
    return backbone, head
