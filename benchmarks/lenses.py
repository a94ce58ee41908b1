"""Score the example's walk through other lenses, crops and screens, with nothing stated about any of them.

MAP is the one that `make demo` builds.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from alleyfix.earth.geodesy import distance_m
from alleyfix.progress import Reporter
from alleyfix_cli.targets import client_for
from walks import recorded

EXAMPLE = Path(__file__).parent.parent / "examples/synthetic-village"


def barrel(pixels, at_corner=0.3):
    """The corners stay where they are, and the middle swells."""
    middle = (np.array(pixels.shape[1::-1]) - 1) / 2
    offsets = np.stack(np.meshgrid(*map(np.arange, pixels.shape[1::-1])), -1) - middle
    gains = (1 + at_corner * (offsets**2).sum(-1, keepdims=True) / (middle**2).sum()) / (1 + at_corner)
    return cv2.remap(pixels, (middle + offsets * gains).astype(np.float32), None, cv2.INTER_LINEAR)


CHANGES = {
    "None": lambda pixels: pixels,
    "Barrel distortion of 30% at the corner": barrel,
    "The top half only": lambda pixels: pixels[: len(pixels) // 2].copy(),
    "The left half only": lambda pixels: pixels[:, : pixels.shape[1] // 2].copy(),
    "A screenshot with unequal bars": lambda pixels: np.pad(
        pixels, ((len(pixels) // 8, len(pixels) // 2), (0, 0), (0, 0))
    ),
    "3:4 squeezed to 9:16": lambda pixels: cv2.resize(pixels, None, fx=0.75, fy=1, interpolation=cv2.INTER_AREA),
}


def zoomed(pixels, factor):
    height, width, _ = pixels.shape
    return cv2.warpAffine(
        pixels, cv2.getRotationMatrix2D((width / 2 - 0.5, height / 2 - 0.5), 0, factor), (width, height)
    )


def with_poster(pixels, shown):
    """Over the middle 36% of the picture."""
    (height, width, _), pasted = pixels.shape, pixels.copy()
    middle = pasted[height // 5 : -height // 5, width // 5 : -width // 5]
    middle[:] = cv2.resize(shown, middle.shape[1::-1], interpolation=cv2.INTER_AREA)
    return pasted


def walks_from(pictures):
    """By name. There are two pictures a second."""
    yield from ((name, list(map(change, pictures))) for name, change in CHANGES.items())
    for factor in (1.3, 2):
        yield (
            f"A {factor}× zoom from 10 s to 22 s",
            [zoomed(each, factor if 20 <= at < 44 else 1) for at, each in enumerate(pictures)],
        )
    yield "A screen that shows the walk 10 s on", list(map(with_poster, pictures, pictures[20:] + pictures[:20]))


def cell(fixes, truth) -> str:
    given = [
        (distance_m(fix.position, row.pose.place), fix.radius_m)
        for fix, row in zip(fixes, truth, strict=True)
        if fix.position
    ]
    errors_m, radii_m = np.array(given).T
    covered = (errors_m <= radii_m).mean()
    return f"{len(given) / len(truth):.0%} / {np.median(errors_m):.3f} / {(errors_m > 5).sum()} / {covered:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map")
    frames, truth = zip(*recorded(EXAMPLE / "walk.mp4", EXAMPLE / "walk.csv"), strict=True)
    with client_for(parser.parse_args().map, Reporter(), "", "verified", None, "auto", "") as client:
        print("| Given / median in m / wrong / covered | Tracked | Every other frame, alone |\n|---|---|---|")
        for name, pictures in walks_from([frame.pixels for frame in frames]):
            changed = [replace(frame, pixels=pixels) for frame, pixels in zip(frames, pictures, strict=True)]
            cells = cell(client.track(changed), truth), cell(map(client.locate, changed[::2]), truth[::2])
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
