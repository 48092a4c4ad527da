"""The text of a first config, and the limits that it proposes from what was measured. Pure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tomlkit

_COMMENT_COLUMN = 36
# Below this, the scheduler's noise alone can break a limit.
_LOWEST_LIMIT_MS = 20.0
_LEAST_GROWTH_BYTES = 300e6


@dataclass
class Section:
    header: str
    values: dict[str, Any]  # None leaves a key out
    comments: Mapping[str, str] = field(default_factory=dict)  # by key, or by header
    hint: str | None = None  # a setting that the user may want, commented out


def config_text(heading: str, sections: Sequence[Section]) -> str:
    lines = [f"# {line}" for line in heading.splitlines()]
    for section in sections:
        lines += ["", _line(section.header, section.comments.get(section.header))]
        for key, value in section.values.items():
            if value is not None:
                lines.append(_line(_assignment(key, value), section.comments.get(key)))
        if section.hint:
            lines.append(f"# {section.hint}")
    return "\n".join([*lines, ""])


def _assignment(key: str, value: Any) -> str:
    if isinstance(value, dict):  # A table with its own header would take the keys that follow it.
        return f"{key} = {{ {', '.join(_assignment(*each) for each in value.items())} }}"
    return tomlkit.dumps({key: value}).strip()


def _line(text: str, comment: str | None) -> str:
    return f"{text:<{_COMMENT_COLUMN}} # {comment}" if comment else text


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
