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

LostReason = Literal["unreachable", "stalled", "ended", "crash", "black", "frozen"]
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
]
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

# Why a frame, or a stretch of time, went uninspected: the end of a sentence for an operator.
BECAUSE: dict[str, str] = {
    "overload": "the model could not keep up",
    "no_worker": "no model was running",
    "hang": "the model had stopped answering",
    "off_pin": "the camera was off its pins",
    "skipped": "this model inspects only some frames",
    "camera_gap": "the camera's frames did not arrive",
    "unreadable": "the picture could not be read",
    "black": "the picture was black",
    "frozen": "the picture was frozen",
    "kills_worker": "the picture brought down each worker that tried it",
    "stopping": "the service was stopping",
    "unreachable": "the camera could not be reached",
    "stalled": "the camera sent nothing",
    "ended": "the source had ended",
    "crash": "the camera's process had crashed",
    "starting": "the service was starting",
    "reopening": "the camera was being opened with new settings",
    "service_down": "the service was not running",
    "no_record": "nothing was recorded, as after a power cut or before the first start",
    "no_parts": "no part came",
}
