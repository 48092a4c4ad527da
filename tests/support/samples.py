"""Small sample folders, and a detector that finds a dark spot for as long as it is dark enough."""

from pathlib import Path

import cv2
import numpy as np

from edgeguard_sim.wafer import Wafer

SIZE = (320, 180)


def write_samples(folder, good=12, bad=6, seed=0):
    """Clean wafers. The bad ones have a spot, and `bad/0.png` has the darkest."""
    wafer = Wafer(seed, *SIZE, defect_rate=0)
    for name, count in (("good", good), ("bad", bad)):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            picture = wafer.picture(1000 + number + 500 * (name == "bad"))
            if name == "bad":
                picture[80:84, 100:104] = 4 * number
            cv2.imwrite(str(folder / name / f"{number}.png"), picture)
    return folder


def spot_model(name, below=30, **keys):
    return {"name": name, "detector": "support.samples:load", "options": {"below": below}, **keys}


def load(_path, options):
    if "loads_file" in options:
        with Path(options["loads_file"]).open("a") as file:
            file.write("loaded\n")

    def find(frame):
        level = int(np.min(frame[:, :, 1]))
        return [(96, 76, 108, 88, max(0.3, 0.95 - level / 40), 0)] if level < options["below"] else []

    return find
