"""Time an encoder beside eager PyTorch, turn and turn about."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch

from alleyfix.maps.manifest import EncoderId
from alleyfix.progress import Reporter
from alleyfix.runtime import Device
from alleyfix_services.encoder.engine import EncoderOptions, Engine
from alleyfix_services.encoder.export import BUILDERS
from alleyfix_services.encoder.models import find_model
from alleyfix_services.encoder.networks.checkpoints import read_checkpoint
from alleyfix_services.encoder.weights import download

ROUNDS, REPEATS = 10, 3


@torch.inference_mode()
def race(name: str, weights: Path | None, device: Device, batches: tuple[int, ...]) -> None:
    """Both go from 8-bit pixels in the host's memory to results there. The first run of each turn is not counted."""
    engine, spec = Engine(EncoderOptions(name, weights, device), Reporter()), find_model(name)
    network, side_px = engine.network(EncoderId()), spec.input_px
    parts = BUILDERS[name](read_checkpoint(weights or download(spec, Reporter())), (side_px, side_px))
    model = torch.nn.Sequential(*(part for part in parts if part is not None)).eval().to(device)

    def eager(pixels):
        with torch.autocast(device, torch.float16, enabled=device == Device.CUDA):
            return model(torch.from_numpy(pixels).to(device)).float().cpu()

    for batch in batches:
        pixels = np.random.default_rng(0).integers(0, 256, (batch, side_px, side_px, 3), np.uint8)
        runs = {"eager_ms": eager, "ours_ms": lambda pixels: engine.encode(network, pixels, [network.head])}
        times_ms = {label: [] for label in runs}
        for _ in range(ROUNDS):
            for label, run in runs.items():
                run(pixels)
                for _ in range(REPEATS):
                    started_s = time.perf_counter()
                    run(pixels)
                    times_ms[label].append(1000 * (time.perf_counter() - started_s))
        medians = {label: round(float(np.median(values)), 2) for label, values in times_ms.items()}
        ratio = round(medians["eager_ms"] / medians["ours_ms"], 2)
        print(
            json.dumps(
                {"encoder": name, "precision": network.model.precision, "batch": batch, **medians, "ratio": ratio}
            )
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="SALAD on CUDA, alone and in a batch of 64")
    parser.add_argument("--weights", type=Path, help="by default, the official ones")
    options = parser.parse_args()
    if options.gpu:
        print(torch.cuda.get_device_name())
        race("salad", options.weights, Device.CUDA, (1, 64))
    else:
        race("dinov2-small", options.weights, Device.CPU, (1,))


if __name__ == "__main__":
    main()
