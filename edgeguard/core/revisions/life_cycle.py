"""The states of a revision, and what may happen in each."""

from typing import Literal

from edgeguard.core.life_cycle import LifeCycle

State = Literal[
    "reading",
    "pinning",
    "preparing",
    "preflight",
    "comparing",
    "switching",
    "probation",
    "failed",
    "unguarded",
    "good",
    "rejected",
    "replaced",
    "rolled_back",
]
Event = Literal[
    "read",
    "pin",
    "revive",
    "prepare",
    "compare",
    "load",
    "refuse",
    "watch",
    "trust",
    "pass",
    "fail",
    "no_way_back",
    "replace",
    "roll_back",
]

# In seconds, for the states that wait for a thread or a process that has no deadline of its own.
WITHIN_S: dict[State, float] = {"reading": 120.0, "preparing": 3600.0, "comparing": 3600.0}

REVISION = LifeCycle[State, Event](
    transitions={
        "reading": {"read": "preparing", "pin": "pinning", "revive": "preflight", "refuse": "rejected"},
        "pinning": {"read": "preparing", "refuse": "rejected"},
        "preparing": {"prepare": "preflight", "refuse": "rejected"},
        "preflight": {"load": "comparing", "refuse": "rejected"},
        "comparing": {"compare": "switching", "refuse": "rejected"},
        "switching": {"watch": "probation", "trust": "good", "no_way_back": "unguarded"},
        "probation": {"pass": "good", "fail": "failed", "replace": "replaced", "roll_back": "rolled_back"},
        "failed": {"roll_back": "rolled_back", "no_way_back": "unguarded", "replace": "replaced"},
        "unguarded": {"pass": "good", "replace": "replaced", "roll_back": "rolled_back"},
        "good": {"replace": "replaced", "roll_back": "rolled_back"},
        "rejected": {},
        "replaced": {},
        "rolled_back": {},
    },
    deadlines={
        "reading": "2 minutes, for the files to be read and hashed",
        "pinning": "Each worker's own deadlines. Only a new release is pinned",
        "preparing": "1 hour, for the last good revision to judge the samples",
        "preflight": "Each worker's own deadlines. A new model judges the samples as it loads",
        "comparing": "1 hour, for any samples that are still to be judged",
        "probation": "`blind_for` without inspection. It passes after `probation`, if it has inspected",
        "failed": "Those of the rollback, which is read and loaded like any other revision",
    },
)
