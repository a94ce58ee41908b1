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


def _outer(along: Tensor) -> Tensor:
    """From matrices (n, 2, a, b) for the columns and for the rows, those (n, a², b²) for the square."""
    return (along[:, 1, :, None, :, None] * along[:, 0, None, :, None, :]).flatten(3).flatten(1, 2)


def _enlarged_at(maps: Tensor, factor: int, taps: int, cells: Tensor) -> Tensor:
    """(n, 16, channels): what `_enlarged` has in squares of cells. Each is mixed from `taps` × `taps` of the maps."""
    size = torch._shape_as_tensor(maps)[2:].flip(0)[:, None]
    places = torch.minimum(((cells + 0.5) / factor - 0.5).clamp(min=0), size - 1.0)
    sources = places[..., :1].floor() + torch.arange(float(taps))
    whole = torch.minimum(sources.long(), size - 1)
    rows = (whole[:, 1, :, None] * size[0] + whole[:, 0, None]).flatten(1)
    return _outer((1 - (places[..., None] - sources[:, :, None]).abs()).relu()) @ maps[0].flatten(1).T[rows]


class Network(nn.Module):
    """From a grey picture (1, 1, height, width) whose sides are multiples of 32, to its strongest keypoints."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.weights = weights

    def folded(self, name: str, norm: str = "") -> tuple[Tensor, Tensor]:
        """A convolution's kernel and bias, with the batch normalisation that follows it folded in."""
        kernel = self.weights[f"{name}.weight"]
        if not norm:
            return kernel, self.weights.get(f"{name}.bias", torch.zeros(len(kernel)))
        gain = self.weights[f"{norm}.weight"] / (self.weights[f"{norm}.running_var"] + 1e-5).sqrt()
        bias = self.weights[f"{norm}.bias"] - gain * self.weights[f"{norm}.running_mean"]
        return kernel * gain[:, None, None, None], bias

    def convolved(self, maps: Tensor, name: str, norm: str = "", stride: int = 1) -> Tensor:
        kernel, bias = self.folded(name, norm)
        return functional.conv2d(maps, kernel, bias, stride, (int(kernel.shape[-1]) - 1) // 2)

    def layer(self, maps: Tensor, name: str, stride: int = 1) -> Tensor:
        return self.convolved(maps, f"{name}.layer.0", f"{name}.layer.1", stride).relu()

    def residual(self, maps: Tensor, name: str) -> Tensor:
        shortcut = self.convolved(maps, f"{name}.skip") if f"{name}.skip.weight" in self.weights else maps
        return (self.convolved(self.layer(maps, name), f"{name}.layer.3", f"{name}.layer.4") + shortcut).relu()

    def scores(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        maps = self.convolved(fine, "conv1") + _enlarged(self.convolved(middle, "conv2"), 4)
        maps = maps + _enlarged(self.convolved(coarse, "conv3"), 16)
        maps = self.convolved(self.convolved(maps, "score_head.0").relu(), "score_head.2").relu()
        return functional.pixel_shuffle(self.convolved(maps, "score_head.4"), 2)

    def descriptors(self, stages: tuple[Tensor, Tensor, Tensor], pixels: Tensor) -> Tensor:
        """At pixels (n, 2). Each needs only the 4×4 cells around it, so the rest of the dense map is never made."""
        places = (pixels + 0.5) / 4 - 0.5
        cells = places.floor()[..., None] + torch.arange(-1.0, 3.0)  # (n, 2, 4): their columns and rows.
        size = torch._shape_as_tensor(stages[0])[2:].flip(0)[:, None]
        inside = _outer(((cells >= 0) & (cells < size)).float()[..., None])  # The 3×3 convolution pads with zeros.
        sampled = [_enlarged_at(*each, cells) for each in zip(stages, (1, 2, 8), (4, 4, 3), strict=True)]
        kernel = torch.cat(
            [self.weights["desc_head.0.weight"].flatten(1), self.weights["desc_head.0.bias"][:, None]], 1
        )
        groups = len(kernel) // GROUP_CHANNELS
        taken = torch.cat([*sampled, torch.ones_like(inside)], 2) * inside
        mixed = taken.flatten(0, 1) @ kernel.reshape(groups, GROUP_CHANNELS, -1).transpose(1, 2)
        grouped, bias = self.folded("desc_head.1.layer.0", "desc_head.1.layer.1")
        # That convolution, at the 2×2 cells in the middle, as one matrix for each group of channels.
        shifted = torch.stack([functional.pad(grouped, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)])
        matrices = shifted.reshape(4, groups, GROUP_CHANNELS, GROUP_CHANNELS, 16).permute(1, 4, 3, 0, 2)
        middle = mixed.reshape(groups, -1, 16 * GROUP_CHANNELS) @ matrices.flatten(3).flatten(1, 2)
        middle = middle.reshape(groups, -1, 4, GROUP_CHANNELS).permute(1, 2, 0, 3).flatten(2)
        shares = _outer((1 - (cells[..., 1:3] - places[..., None]).abs())[:, :, None])
        blended = (shares @ (middle + bias).relu())[:, 0]
        last = self.weights["desc_head.2.weight"].flatten(1), self.weights.get("desc_head.2.bias")
        return functional.normalize(functional.linear(blended, *last), dim=1)

    def forward(self, grey: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
        """Pixels (n, 2) and unit descriptors, the strongest first."""
        centred = grey - grey.mean()
        standard = centred / ((centred * centred).mean() + 1e-5).sqrt()
        fine = self.residual(self.layer(self.layer(standard, "block1.0", stride=2), "block1.1"), "block1.2")
        quarter = functional.avg_pool2d(fine, 2)
        middle = self.residual(functional.avg_pool2d(quarter, 2), "block2")
        coarse = self.residual(functional.avg_pool2d(middle, 4), "block3")
        pixels = _peaks(self.scores(fine, middle, coarse), limit)
        with_spare = torch.cat([pixels, torch.zeros(1, 2)])  # ONNX cannot reshape the tensors of no keypoints.
        return pixels, self.descriptors((quarter, middle, coarse), with_spare)[:-1]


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
