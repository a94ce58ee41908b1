"""Undoing the shake of a long exposure, which smears every point into the same short streak."""

import cv2
import numpy as np

from alleyfix.arrays import Floats

SHORTEST, LONGEST = 1 / 170, 1 / 24  # Of a streak, in diagonals of the picture.
NOISE, NOISE_SLOPE = 0.008, 200.0  # Wiener's ratio of noise to signal, and its growth with the squared frequency.


def streak_px(grey: Floats) -> Floats:
    """Right and down. A streak puts evenly spaced zeros in the spectrum, and so a trough in the cepstrum."""
    edges = cv2.Laplacian(cv2.GaussianBlur(grey, (0, 0), 0.6), -1) * np.outer(*map(np.hanning, grey.shape)) ** 0.5
    power = abs(np.fft.rfft2(edges)) ** 2
    cepstrum = np.fft.irfft2(np.log(power + np.median(power) + 1e-9), grey.shape)
    reach = round(LONGEST * np.hypot(*grey.shape))
    down, right = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    is_long = np.hypot(down, right) >= SHORTEST * np.hypot(*grey.shape)
    depths = -cv2.GaussianBlur(cepstrum[down % len(grey), right % grey.shape[1]] * is_long, (0, 0), 0.5)
    is_near = np.hypot(down - down.flat[depths.argmax()], right - right.flat[depths.argmax()]) < 2
    weights = (depths - 0.6 * depths.max()).clip(0) * is_near
    return np.tensordot([right, down], weights / (weights.sum() + 1e-12))


def smeared(grey: Floats, streak: Floats) -> Floats:
    """As a shake with that streak, in pixels, would leave a sharp picture."""
    reach = int(abs(streak).max() / 2) + 1
    columns, rows = (reach + np.outer(streak, np.linspace(-0.5, 0.5, 40))).round().astype(int)
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    np.add.at(kernel, (rows, columns), 1 / len(rows))
    return np.asarray(cv2.filter2D(grey, -1, kernel), np.float32)


def deblurred(grey: Floats, streak: Floats) -> Floats:
    """By Wiener's filter. Brightnesses (height, width) are from 0 to 255."""
    right, down = streak
    margin = round(LONGEST * np.hypot(*grey.shape)) + 1
    padded = np.pad(grey, margin, "reflect")
    rows, columns = np.fft.fftfreq(len(padded))[:, None], np.fft.rfftfreq(padded.shape[1])
    passed = np.sinc(columns * right + rows * down)
    gains = passed * (1 + NOISE) / (passed**2 + NOISE * (1 + NOISE_SLOPE * (rows**2 + columns**2)))
    restored = np.fft.irfft2(np.fft.rfft2(padded) * gains, padded.shape)[margin:-margin, margin:-margin]
    return np.asarray(restored.clip(0, 255), np.float32)
