"""ResNet-50 and VGG-16, with their parts named as torchvision names them."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from alleyfix_services.encoder.networks.layers import Backbone, normalised

RESNET_BLOCKS = (3, 4, 6, 3)
VGG_WIDTHS = ((64,) * 2, (128,) * 2, (256,) * 3, (512,) * 3, (512,) * 3)
VGG_MEAN = (123.68, 116.779, 103.939)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = nn.Conv2d(width, 4 * width, 1, bias=False), nn.BatchNorm2d(4 * width)
        self.downsample = nn.Sequential()
        if inputs != 4 * width:
            self.downsample.extend([nn.Conv2d(inputs, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width)])

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return torch.relu(self.bn3(self.conv3(inner)) + self.downsample(x))


class ResNet(Backbone):
    """Gives the map after so many stages. Some checkpoints number the parts instead of naming them."""

    def __init__(self, stages: int, numbered: bool = False) -> None:
        super().__init__()
        parts = OrderedDict[str, nn.Module](
            conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
            bn1=nn.BatchNorm2d(64),
            relu=nn.ReLU(),
            pool=nn.MaxPool2d(3, 2, 1),
        )
        for stage, blocks in enumerate(RESNET_BLOCKS[:stages]):
            width = 64 << stage
            first = Bottleneck(2 * width, width, 2) if stage else Bottleneck(width, width, 1)
            parts[f"layer{stage + 1}"] = nn.Sequential(
                first, *(Bottleneck(4 * width, width, 1) for _ in range(blocks - 1))
            )
        self.layers = nn.Sequential(*parts.values()) if numbered else nn.Sequential(parts)

    def forward(self, pixels: Tensor) -> Tensor:
        grid: Tensor = self.layers(normalised(pixels).to(next(self.parameters()).dtype)).float()
        return grid


class Vgg(Backbone):
    """Up to its last convolution, with no ReLU after it."""

    def __init__(self) -> None:
        super().__init__()
        layers, inputs = list[nn.Module](), 3
        for widths in VGG_WIDTHS:
            for width in widths:
                layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()]
                inputs = width
            layers.append(nn.MaxPool2d(2))
        self.layers = nn.Sequential(*layers[:-2])

    def halve(self) -> None:
        """Nothing: with inputs up to 255 and no norms, its activations may overflow FP16."""

    def forward(self, pixels: Tensor) -> Tensor:
        mean = torch.tensor(VGG_MEAN, device=pixels.device)[:, None, None]
        grid: Tensor = self.layers(pixels.permute(0, 3, 1, 2).float() - mean)
        return grid
