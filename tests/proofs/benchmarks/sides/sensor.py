"""A camera for both sides. It opens at once, and numbers its frames by the clock, read or not."""

import math
import time

import numpy as np

DRIVER_BUFFERS = 4  # as with V4L2, a reader that falls further behind loses frames


def exposures(pictures_file, fps, phase=0.0):
    """Yield (frame id, BGR picture). `phase` shifts the beat by that part of a period."""
    pictures = np.load(pictures_file, mmap_mode="c")
    frame_id = math.ceil(time.monotonic() * fps - phase)
    while True:
        time.sleep(max(0.0, (frame_id + phase) / fps - time.monotonic()))
        picture = pictures[frame_id % len(pictures)]
        # A real sensor never gives the same bytes twice, and a station refuses a picture that does.
        picture[-1, -4:, 0] = list((frame_id % 2**32).to_bytes(4, "big"))
        yield frame_id, picture
        newest_id = math.floor(time.monotonic() * fps - phase)
        frame_id = max(frame_id + 1, newest_id - DRIVER_BUFFERS + 1)
