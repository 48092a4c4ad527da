"""What comes out of the playbook, and how a worker's fate is told to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from edgeguard.events import Report

Reason = Literal[
    "start", "latency", "memory", "recovered", "failed", "crash", "hang", "descriptors", "batch", "command"
]


@dataclass(frozen=True)
class Replace:
    """Start a worker on this rung, and let it take over once it is warm. It supersedes an earlier one."""

    rung: int
    reason: Reason
    why: str = ""  # a clause for the operator's sentence
    evidence: Mapping[str, Any] = field(default_factory=dict)
    # The new worker first times itself, and takes over only with a P95 under this.
    trial_limit_ms: float | None = None
    batch: int | None = None  # in place of the rung's own


@dataclass(frozen=True)
class Failure:
    kind: Literal["crash", "hang", "load", "too_slow"]
    why: str
    evidence: Mapping[str, Any] = field(default_factory=dict)


Decision = Replace | Report
