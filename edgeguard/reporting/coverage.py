"""One camera's coverage, as `edgeguard coverage --json` prints it."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

from edgeguard.reporting.messages import iso_utc
from edgeguard.storage.coverage import Stretch, Verdict


def coverage_message(
    device: str, camera: str, since_s: float, until_s: float, stretches: Sequence[Stretch]
) -> dict[str, Any]:
    inspected = sum((stretch.inspected for stretch in stretches), Counter[str]())
    missed = sum((stretch.missed for stretch in stretches), Counter[str]())
    return {
        "device": device,
        "ts": iso_utc(time.time()),
        "camera": camera,
        "since": iso_utc(since_s),
        "until": iso_utc(until_s),
        "frames_captured": inspected.total() + missed.total(),
        "frames_inspected": inspected.total(),
        "frames_missed": missed.total(),
        "frames_by_lighter_model": sum(stretch.lighter for stretch in stretches),
        "inspected": dict(inspected),
        "missed": dict(missed),
        "duration_s": {
            verdict: round(sum(each.to_s - each.from_s for each in stretches if each.verdict == verdict), 3)
            for verdict in get_args(Verdict)
        },
        "stretches": [
            {
                "verdict": stretch.verdict,
                "reason": stretch.reason,
                "from_ts": iso_utc(stretch.from_s),
                "to_ts": iso_utc(stretch.to_s),
                "duration_s": round(stretch.to_s - stretch.from_s, 3),
                "inspected": dict(stretch.inspected),
                "missed": dict(stretch.missed),
            }
            for stretch in stretches
        ],
    }
