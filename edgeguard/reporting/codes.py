"""The closed lists of states and reasons that messages use."""

from typing import Literal

State = Literal["offline", "starting", "healthy", "degraded", "not_inspecting", "idle"]
STATE_CODES: dict[State, int] = {
    "offline": 0,
    "starting": 1,
    "healthy": 2,
    "degraded": 3,
    "not_inspecting": 4,
    "idle": 5,
}

LostReason = Literal["unreachable", "stalled", "ended", "crash", "black", "overexposed", "frozen"]
PictureReason = Literal["blurred", "dark", "overexposed", "low_contrast", "blocked", "moved"]
MissReason = Literal[
    "overload",
    "no_worker",
    "hang",
    "off_pin",
    "skipped",
    "camera_gap",
    "unreadable",
    "black",
    "frozen",
    "kills_worker",
    "stopping",
    "changeover",
    PictureReason,
]
PartReason = Literal[MissReason, "deadline", "missing_frame", "extra_frame", "no_part_id", "not_ready"]
StatusReason = (
    Literal[
        "stopped",
        "connection_lost",
        "loading",
        "opening",
        "lighter_model",
        "provider_fallback",
        "line_stopped",
        "maintenance",
    ]
    | LostReason
    | MissReason
)
