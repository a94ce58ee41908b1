"""How much of the machine is this process's."""

import os
import sys
from contextlib import suppress

import cv2


def cores() -> int:
    """OpenCV heeds CPU affinity and a container's quota, which os.cpu_count() does not."""
    return max(1, int(os.environ.get("ALLEYFIX_CORES") or cv2.getNumberOfCPUs()))


def give_way(niceness: int) -> None:
    """Lower this thread's priority, and that of the threads it starts. Only on Linux has a thread one of its own."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(niceness)
