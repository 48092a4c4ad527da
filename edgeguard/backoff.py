"""The wait between tries at something that keeps failing."""

# Far more than any limit needs. It keeps the power from overflowing.
_MOST_DOUBLINGS = 60


def backoff_s(failures: int, first_s: float, longest_s: float) -> float:
    """No wait before the first failure, `first_s` after it, and twice as long after each further one."""
    return min(first_s * 2.0 ** min(failures - 1, _MOST_DOUBLINGS), longest_s) if failures > 0 else 0.0
