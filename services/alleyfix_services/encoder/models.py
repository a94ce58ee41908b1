"""The encoders on offer, and where their authors publish the weights."""

import os
import re
from dataclasses import dataclass
from enum import StrEnum

from alleyfix.downloads import mirror
from alleyfix.errors import InputError
from alleyfix.maps.manifest import EncoderId
from alleyfix.media.photos import Resize

HUB, GITHUB, DRIVE = "https://huggingface.co", "https://github.com", "https://drive.google.com"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's.
OWN_MODEL = "onnx"


class Precision(StrEnum):
    FP32 = "fp32"
    FP16 = "fp16"
    INT8 = "int8"


@dataclass(frozen=True)
class ModelSpec:
    name: str
    summary: str
    url: str
    size_mb: int
    licence: str  # Of its authors' code: none gives the weights terms of their own.
    sha256: str = ""  # Where one is published.
    input_px: int = 322
    resize: Resize = Resize.BILINEAR
    scaling: str = "imagenet"
    has_own_head: bool = True
    on_cpu: Precision = Precision.FP32  # 8 bits only where they have been measured with the real weights.

    @property
    def file(self) -> str:
        """Within ALLEYFIX_MODELS, or a mirror."""
        return f"{self.name}/{self.name + '.pth' if self.url.startswith(DRIVE) else self.url.rpartition('/')[2]}"

    @property
    def download_url(self) -> str:
        """Empty where only a person can fetch the file."""
        file_id = re.fullmatch(rf"{DRIVE}/file/d/(.+)/view", self.url)
        if mirror():
            return f"{mirror()}/{self.file}"
        if file_id:
            return f"https://drive.usercontent.google.com/download?id={file_id[1]}&export=download&confirm=t"
        return (
            "" if self.url.startswith(DRIVE) else self.url.replace(HUB, os.environ.get("HF_ENDPOINT", HUB).rstrip("/"))
        )

    def identity(self, weights_sha256: str) -> EncoderId:
        preprocessing = f"{self.resize}-{self.input_px or 'own'}-{self.scaling}"
        return EncoderId(name=self.name, weights_sha256=weights_sha256, preprocessing=preprocessing)


MODELS = {
    spec.name: spec
    for spec in (
        ModelSpec(
            "dinov2-small",
            "DINOv2 ViT-S/14 with a VLAD head fitted to each map",
            f"{HUB}/facebook/dinov2-small/resolve/ed25f3a31f01632728cabb09d1542f84ab7b0056/model.safetensors",
            88,
            "Apache-2.0",
            "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
            has_own_head=False,
            on_cpu=Precision.INT8,
        ),
        ModelSpec(
            "dinov2-base",
            "DINOv2 ViT-B/14 with a VLAD head fitted to each map",
            f"{HUB}/facebook/dinov2-base/resolve/f9e44c814b77203eaa57a6bdbbd535f21ede1415/model.safetensors",
            346,
            "Apache-2.0",
            "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
            has_own_head=False,
        ),
        ModelSpec(
            "sfrs",
            "VGG-16 with NetVLAD",
            f"{GITHUB}/yxgeee/OpenIBL/releases/download/v0.1.0-beta/vgg16_netvlad.pth",
            596,
            "MIT",
            scaling="caffe",
        ),
        ModelSpec(
            "cosplace",
            "ResNet-50 with generalised-mean pooling",
            f"{GITHUB}/gmberton/CosPlace/releases/download/v1.0/ResNet50_2048_cosplace.pth",
            111,
            "MIT",
        ),
        ModelSpec(
            "convap",
            "ResNet-50 with pooled quarters, from the file resnet50_ConvAP_128_2x2.ckpt",
            f"{DRIVE}/drive/folders/1VYPw9uGD11NgiGFgfWueLt3noJYOIuhL",
            95,
            "no licence",
            input_px=320,
        ),
        ModelSpec(
            "eigenplaces",
            "CosPlace's network, trained across viewpoints",
            f"{GITHUB}/gmberton/EigenPlaces/releases/download/v1.0/ResNet50_2048_eigenplaces.pth",
            111,
            "MIT",
        ),
        ModelSpec(
            "mixvpr",
            "ResNet-50 with feature mixing",
            f"{DRIVE}/file/d/1vuz3PvnR7vxnDDLQrdHJaOA04SQrtk5L/view",
            44,
            "no licence",
            input_px=320,
        ),
        ModelSpec(
            "cricavpr",
            "DINOv2 ViT-B/14 with adapters and a pyramid of regions",
            f"{GITHUB}/Lu-Feng/CricaVPR/releases/download/v1.0/CricaVPR.pth",
            427,
            "MIT",
            input_px=224,
            resize=Resize.ALIASED,
        ),
        ModelSpec(
            "supervlad",
            "DINOv2 ViT-B/14 with four clusters",
            f"{DRIVE}/file/d/1wRkUO4E8s5hNRNNIWcuA8RUvlGob3Tbf/view",
            346,
            "MIT",
            resize=Resize.ALIASED,
        ),
        ModelSpec(
            "salad",
            "DINOv2 ViT-B/14 with optimal-transport aggregation",
            f"{GITHUB}/serizba/salad/releases/download/v1.0.0/dino_salad.ckpt",
            352,
            "GPL-3.0",
            "6b3f1720954293e83da6966c5cfcfc6713200d7fefadcca76fc51aeb80b3cada",
        ),
        ModelSpec(
            "megaloc",
            "A wider SALAD with a linear layer",
            f"{HUB}/gberton/MegaLoc/resolve/a0f34722c4297ff787e022433799250180860af7/model.safetensors",
            915,
            "MIT",
            "d4f9f2bcb60018f91eb6a8e061ed054fd55654e10c2569cf13841ea986ffb4f8",
        ),
        ModelSpec(
            "boq",
            "DINOv2 ViT-B/14 with learned queries",
            f"{GITHUB}/amaralibey/Bag-of-Queries/releases/download/v1.0/dinov2_12288.pth",
            381,
            "MIT",
            resize=Resize.BICUBIC,
        ),
        ModelSpec(OWN_MODEL, "Your own ONNX file, given with --weights", "", 0, "", input_px=0),
    )
}
IN_THE_PAPER = ("sfrs", "cosplace", "convap", "eigenplaces", "mixvpr", "cricavpr", "supervlad", "salad")
DEFAULT_ENCODER = "dinov2-small"  # On every machine, so that a map that is built on one serves on any other.


def find_model(name: str) -> ModelSpec:
    if name not in MODELS:
        raise InputError(f"there is no encoder {name[:80]!r}; choose one of {', '.join(MODELS)}")
    return MODELS[name]
