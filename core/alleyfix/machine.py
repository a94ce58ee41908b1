"""How much of the machine is this process's."""

import os

import cv2


def cores() -> int:
    """OpenCV heeds CPU affinity and a container's quota, which os.cpu_count() does not."""
    return max(1, int(os.environ.get("ALLEYFIX_CORES") or cv2.getNumberOfCPUs()))
