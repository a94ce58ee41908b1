"""RootSIFT, on log brightness."""

import cv2
import numpy as np

from alleyfix.arrays import Floats, Pixels
from alleyfix.features.keypoints import Keypoints

# Far below SIFT's usual 0.04: faint stains are often all that tells one alley from its twin.
CONTRAST_THRESHOLD = 0.008


def log_brightness(grey: Floats) -> Floats:
    """In it, a wall has the same contrast in sun and in shade."""
    return np.asarray(np.log(grey.clip(0) + (0.15 * grey.mean() + 2)))  # Enlarging a dark picture overshoots zero.


def flatten_light(grey: Floats) -> Pixels:
    """Log brightness, spread over 8 bits."""
    logs = log_brightness(grey)
    low, high = np.percentile(logs[::4, ::4], (0.2, 99.8))
    spread: Pixels = ((logs - low) * (255 / max(high - low, 1.0))).clip(0, 255).astype(np.uint8)
    return spread


def sift(grey: Floats, limit: int, allowed: Pixels | None = None, described: int = 0) -> Keypoints:
    """Large features are favoured, as they survive blur and a change of viewpoint. They are located less well.

    `described` is how many are looked at, by their contrast alone; by default, all.
    """
    detector, picture = cv2.SIFT.create(described, 3, CONTRAST_THRESHOLD, 10, 1.6, cv2.CV_8U, True), flatten_light(grey)
    # Where most are dropped, it is quicker to blur the picture a second time than to describe them all.
    found, raw = detector.detectAndCompute(picture, allowed) if described else (detector.detect(picture, allowed), None)
    if not (found and limit):
        return Keypoints(np.empty((0, 2)), np.empty(0), np.empty((0, 128), np.float32))
    table = np.array([(*point.pt, point.size, point.response) for point in found])
    kept = np.argsort(-table[:, 3] * table[:, 2], kind="stable")[:limit]
    raw = detector.compute(picture, [found[at] for at in kept.tolist()])[1] if raw is None else raw[kept]
    roots = np.sqrt(raw / np.maximum(raw.sum(1, keepdims=True), 1)).astype(np.float32)
    return Keypoints(table[kept, :2], np.hypot(0.35, 0.06 * table[kept, 2]), roots)


def quick_sift(grey: Floats, limit: int) -> Keypoints:
    """For a phone's frame. Describing takes half of the time, so only those that will be kept are described."""
    return sift(grey, limit, described=max(limit, 1))
