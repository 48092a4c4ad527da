"""Exact percentiles of a few values."""

import math
from collections.abc import Iterable


def percentile(values: Iterable[float], percent: float) -> float | None:
    """By nearest rank, so it is over a limit just when more than `100 - percent` percent of values are."""
    ordered = sorted(values)
    return ordered[max(0, math.ceil(len(ordered) * percent / 100) - 1)] if ordered else None
