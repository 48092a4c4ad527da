"""Measure the wafer detectors through edgeguard's own loader: `python -m edgeguard_models.evaluate_wafer`."""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from edgeguard.errors import UserError
from edgeguard.inference.detector import Detector, detect
from edgeguard.inference.load import load_detector
from edgeguard.modelspec import ModelSpec, Row
from edgeguard_sim.wafer import LABELS, Defect, Wafer

MATCH_IOU = 0.5
# Clear of the training seeds, and of those under 1000, on which the recipe was tuned.
FIRST_SEED = 1000


@dataclass
class Tally:
    """The first three count boxes by label."""

    defects: Counter[str] = field(default_factory=Counter)
    reported: Counter[str] = field(default_factory=Counter)
    matched: Counter[str] = field(default_factory=Counter)
    clean_frames: int = 0
    false_alarms: int = 0
    defective_frames: int = 0
    # Defective frames in which nothing at all was reported: bad parts that would pass.
    escapes: int = 0
    cpu_ms: list[float] = field(default_factory=list)

    def add(self, rows: Sequence[Row], defects: Sequence[Defect]) -> None:
        """Count one frame. `rows` are best first; a second box on one defect is a false one."""
        if defects:
            self.defective_frames += 1
            self.escapes += not rows
        else:
            self.clean_frames += 1
            self.false_alarms += bool(rows)
        self.defects.update(defect.label for defect in defects)
        unmatched = list(defects)
        for row in rows:
            self.reported[LABELS[row[5]]] += 1
            for defect in unmatched:
                if defect.class_id == row[5] and iou(row[:4], defect.box) >= MATCH_IOU:
                    self.matched[defect.label] += 1
                    unmatched.remove(defect)
                    break

    def precision(self, labels: Sequence[str] = LABELS) -> float | None:
        return self._matched_share(self.reported, labels)

    def recall(self, labels: Sequence[str] = LABELS) -> float | None:
        return self._matched_share(self.defects, labels)

    def _matched_share(self, counts: Counter[str], labels: Sequence[str]) -> float | None:
        total = sum(counts[label] for label in labels)
        return sum(self.matched[label] for label in labels) / total if total else None


def iou(first: Sequence[float], second: Sequence[float]) -> float:
    width = max(0.0, min(first[2], second[2]) - max(first[0], second[0]))
    height = max(0.0, min(first[3], second[3]) - max(first[1], second[1]))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    return width * height / (areas - width * height)


def evaluate(detector: Detector, wafers: Iterable[Wafer], frames: int, brightness: float = 1.0) -> Tally:
    """Run the detector on each wafer's first frames."""
    tally = Tally()
    for wafer in wafers:
        for index in range(frames):
            picture = np.asarray(cv2.convertScaleAbs(wafer.picture(index), alpha=brightness), np.uint8)
            started = time.process_time()
            found = detect(detector, picture)
            tally.cpu_ms.append((time.process_time() - started) * 1000)
            tally.add(found.rows, wafer.defects(index))
    return tally


def _print_report(name: str, tally: Tally) -> None:
    print(f"\n{name} (simulated images)\n{'class':10} defects precision recall")
    for title, labels in [*((label, (label,)) for label in LABELS), ("all", LABELS)]:
        shares = (tally.precision(labels), tally.recall(labels))
        precision, recall = ("-" if share is None else f"{share:.3f}" for share in shares)
        print(f"{title:10} {sum(tally.defects[label] for label in labels):7} {precision:>9} {recall:>6}")
    print(f"clean frames with a detection: {tally.false_alarms} of {tally.clean_frames}")
    print(f"defective frames with none: {tally.escapes} of {tally.defective_frames}")
    print(f"CPU time a frame on one thread: median {statistics.median(tally.cpu_ms):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="ONNX files (default: the two that are shipped)")
    parser.add_argument("--seeds", type=int, default=50, help="how many wafers")
    parser.add_argument("--frames", type=int, default=60, help="frames of each wafer")
    parser.add_argument("--size", type=int, nargs=2, default=(1280, 720), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--brightness", type=float, default=1.0, help="a factor on every pixel")
    args = parser.parse_args()
    if min(args.seeds, args.frames, *args.size) < 1:
        parser.error("--seeds, --frames and --size must be positive")
    cv2.setNumThreads(1)
    width, height = args.size
    for path in args.models or sorted(Path(__file__).parent.glob("wafer_*.onnx")):
        try:
            detector = load_detector(ModelSpec(name=path.stem, path=path, provider="cpu", threads=1))
        except UserError as error:
            parser.error(str(error))
        wafers = (Wafer(FIRST_SEED + number, width, height) for number in range(args.seeds))
        _print_report(path.name, evaluate(detector, wafers, args.frames, args.brightness))


if __name__ == "__main__":
    main()
