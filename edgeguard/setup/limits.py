"""Latency and memory limits, proposed from what was measured. Pure."""

import math
from typing import NamedTuple

# Below this, the scheduler's noise alone can break a limit.
_LOWEST_LIMIT_MS = 20.0
_LEAST_GROWTH_BYTES = 300e6


class MemoryLimits(NamedTuple):
    restart_above_mb: int
    alert_above_mb: int


def latency_limit_ms(p95_ms: float, fps: float | None) -> int:
    """Twice the usual. A model that still keeps up with the camera is not worth trading for a worse one."""
    return _round_up(max(2 * p95_ms, 1000 / fps if fps else 0, _LOWEST_LIMIT_MS))


def memory_limits(footprint_bytes: int, available_bytes: int | None, margin_bytes: int) -> MemoryLimits:
    """Twice the usual, or less if a worker of that size would leave no room for its successor."""
    restart_bytes = max(2 * footprint_bytes, footprint_bytes + _LEAST_GROWTH_BYTES)
    if available_bytes is not None:
        roomy_bytes = 0.9 * (available_bytes - footprint_bytes - margin_bytes)  # a tenth is for rounding up
        restart_bytes = max(1.3 * footprint_bytes, min(restart_bytes, roomy_bytes))
    restart_mb = _round_up(restart_bytes / 1e6)
    return MemoryLimits(restart_mb, _round_up(1.2 * restart_mb))


def _round_up(value: float) -> int:
    """To two figures, since the measurement is no better."""
    step: int = 10 ** max(0, len(str(int(value))) - 2)
    return math.ceil(value / step) * step
