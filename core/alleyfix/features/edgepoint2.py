"""EdgePoint2 (HITCSC/EdgePoint2) from its checkpoint to ONNX. It runs as a process of its own, as it needs PyTorch.

The network has three stages of features, at 1/2, 1/8 and 1/32 of the picture's size. One head adds them up into a
score for each pixel, and another mixes them into descriptors at 1/4 of its size.
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

OPSET, GROUP_CHANNELS = 18, 16
PEAK_REACH_PX, BORDER_PX, LEAST_SCORE = 2, 4, -5.0  # As its authors detect keypoints.


def _enlarged(maps: Tensor, factor: int) -> Tensor:
    return functional.interpolate(maps, scale_factor=factor, mode="bilinear")


class Network(nn.Module):
    """From a grey picture (1, 1, height, width) whose sides are multiples of 32, to its strongest keypoints."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.weights = weights

    def convolved(self, maps: Tensor, name: str, norm: str = "", stride: int = 1, groups: int = 1) -> Tensor:
        """With the batch normalisation that follows it folded in."""
        kernel, bias = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        if norm:
            gain = self.weights[f"{norm}.weight"] / (self.weights[f"{norm}.running_var"] + 1e-5).sqrt()
            kernel = kernel * gain[:, None, None, None]
            bias = self.weights[f"{norm}.bias"] - gain * self.weights[f"{norm}.running_mean"]
        return functional.conv2d(maps, kernel, bias, stride, (int(kernel.shape[-1]) - 1) // 2, 1, groups)

    def layer(self, maps: Tensor, name: str, stride: int = 1, groups: int = 1) -> Tensor:
        return self.convolved(maps, f"{name}.layer.0", f"{name}.layer.1", stride, groups).relu()

    def residual(self, maps: Tensor, name: str) -> Tensor:
        shortcut = self.convolved(maps, f"{name}.skip") if f"{name}.skip.weight" in self.weights else maps
        return (self.convolved(self.layer(maps, name), f"{name}.layer.3", f"{name}.layer.4") + shortcut).relu()

    def scores(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        maps = self.convolved(fine, "conv1") + _enlarged(self.convolved(middle, "conv2"), 4)
        maps = maps + _enlarged(self.convolved(coarse, "conv3"), 16)
        maps = self.convolved(self.convolved(maps, "score_head.0").relu(), "score_head.2").relu()
        return functional.pixel_shuffle(self.convolved(maps, "score_head.4"), 2)

    def descriptors(self, stages: tuple[Tensor, Tensor, Tensor], places: Tensor) -> Tensor:
        """At places (n, 2) from -1 to 1. The first convolution is 1×1, so it can run before the stages are enlarged."""
        kernels = self.weights["desc_head.0.weight"].split([int(each.shape[1]) for each in stages], 1)
        mixed = functional.conv2d(stages[0], kernels[0], self.weights["desc_head.0.bias"])
        for maps, kernel, factor in zip(stages[1:], kernels[1:], (2, 8), strict=True):
            mixed = mixed + _enlarged(functional.conv2d(maps, kernel), factor)
        dense = self.convolved(
            self.layer(mixed, "desc_head.1", groups=len(kernels[0]) // GROUP_CHANNELS), "desc_head.2"
        )
        sampled = functional.grid_sample(dense, places[None, None], align_corners=False)
        return functional.normalize(sampled[0, :, 0].T, dim=1)

    def forward(self, grey: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
        """Pixels (n, 2) and unit descriptors, the strongest first."""
        centred = grey - grey.mean()
        standard = centred / ((centred * centred).mean() + 1e-5).sqrt()
        fine = self.residual(self.layer(self.layer(standard, "block1.0", stride=2), "block1.1"), "block1.2")
        quarter = functional.avg_pool2d(fine, 2)
        middle = self.residual(functional.avg_pool2d(quarter, 2), "block2")
        coarse = self.residual(functional.avg_pool2d(middle, 4), "block3")
        pixels = _peaks(self.scores(fine, middle, coarse), limit)
        size = torch._shape_as_tensor(grey)[2:].flip(0)
        return pixels, self.descriptors((quarter, middle, coarse), (2 * pixels + 1) / size - 1)


def _peaks(scores: Tensor, limit: Tensor) -> Tensor:
    """The highest local maxima (n, 2), each placed between pixels by a parabola through its neighbours."""
    side, inner = 2 * PEAK_REACH_PX + 1, slice(BORDER_PX, -BORDER_PX)
    highest = functional.max_pool2d(scores, side, 1, PEAK_REACH_PX).clamp(min=LEAST_SCORE)
    rows, columns = (scores >= highest)[0, 0, inner, inner].nonzero().T + BORDER_PX
    flat, width = scores.flatten(), torch._shape_as_tensor(scores)[3]
    places = rows * width + columns
    tops, chosen = flat[places].topk(torch.minimum(limit, torch._shape_as_tensor(places)[0]))  # type: ignore[arg-type]
    places, shifts = places[chosen], []
    for step in (1, width):
        before, after = flat[places - step], flat[places + step]
        shifts.append((after - before) / (2 * (2 * tops - before - after) + 1e-6))
    return torch.stack([columns[chosen] + shifts[0], rows[chosen] + shifts[1]], 1)


def export(checkpoint: Path, folder: Path) -> None:
    folder.mkdir()
    torch.onnx.export(
        Network(torch.load(checkpoint, "cpu", weights_only=True)),
        (torch.linspace(0, 999, 64 * 96).sin().reshape(1, 1, 64, 96), torch.tensor(1)),
        str(folder / "network.onnx"),
        input_names=["grey", "limit"],
        output_names=["pixels", "descriptors"],
        dynamic_axes={"grey": {2: "height", 3: "width"}, "pixels": {0: "keypoints"}, "descriptors": {0: "keypoints"}},
        opset_version=OPSET,
        dynamo=False,
    )


if __name__ == "__main__":
    export(*map(Path, sys.argv[1:]))
