"""Bag of Queries (Ali-bey and others, 2024): learned queries attend to the patches."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from alleyfix_services.encoder.networks.checkpoints import Weights, load_strictly
from alleyfix_services.encoder.networks.dinov2 import BASE_WIDTH, DinoV2, patch_grid
from alleyfix_services.encoder.networks.layers import Attention, EncoderLayer, Parts, Size, named

WIDTH, HEADS, QUERIES, BAGS, ROWS = 384, 6, 64, 2, 32


class Bag(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = EncoderLayer(WIDTH, HEADS, 4 * WIDTH, nn.ReLU())
        self.queries = nn.Parameter(torch.zeros(1, QUERIES, WIDTH))
        self.self_attn, self.cross_attn = Attention(WIDTH, HEADS), Attention(WIDTH, HEADS)
        self.norm_q, self.norm_out = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def freeze(self) -> None:
        """The queries do not depend on the picture."""
        self.queries.data = self.norm_q(self.queries + self.self_attn(self.queries, self.queries))

    def forward(self, x: Tensor) -> Tensor:
        answers: Tensor = self.norm_out(self.cross_attn(self.queries.expand(x.shape[0], QUERIES, WIDTH), x))
        return answers


class Head(nn.Module):
    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid, self.proj_c, self.norm_input = grid, nn.Conv2d(BASE_WIDTH, WIDTH, 3, padding=1), nn.LayerNorm(WIDTH)
        self.boqs: Any = nn.ModuleList(Bag() for _ in range(BAGS))
        self.fc = nn.Linear(BAGS * QUERIES, ROWS)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.norm_input(self.proj_c(patch_grid(tokens, self.grid, BASE_WIDTH)).flatten(2).transpose(1, 2))
        answers = [bag(x := bag.encoder(x)) for bag in self.boqs]
        return functional.normalize(self.fc(torch.cat(answers, 1).transpose(1, 2)).flatten(1))


def build(weights: Weights, size: Size) -> Parts:
    backbone = DinoV2(BASE_WIDTH, size)
    head = Head(backbone.grid)
    load_strictly(named(backbone=named(dino=backbone), aggregator=head), weights)
    backbone.norm = nn.Identity()  # It is in the file, but BoQ was trained without it.
    for part in (backbone, *head.boqs):
        part.freeze()
    return backbone, head
