"""The MQTT topics: each with its schema's name, its message, and how it is delivered."""

from pydantic import BaseModel

from edgeguard.reporting.commands import Command
from edgeguard.reporting.ledger_message import LedgerPage, LedgerRequest
from edgeguard.reporting.messages import Event, Metrics, Reply, Status
from edgeguard.reporting.result_message import Result
from edgeguard.station.messages import Counts, Part

TOPICS: tuple[tuple[str, str, type[BaseModel], str], ...] = (
    (
        "status",
        "status",
        Status,
        "QoS 1, retained, on each change and reconnect. The broker marks it offline",
    ),
    ("metrics", "metrics", Metrics, "QoS 0, each `metrics_every`"),
    (
        "results/CAMERA",
        "result",
        Result,
        "QoS 0, one a frame. With `keep_detections`, detections go as events do",
    ),
    ("parts", "part", Part, "QoS 1, sent from the records until delivered"),
    ("counts", "counts", Counts, "QoS 1, retained"),
    ("events", "event", Event, "QoS 1, stored until the broker has acknowledged them"),
    ("ledger", "ledger", LedgerPage, "QoS 1, after each checkpoint, at each reconnect, and on request"),
    ("ledger_requests", "ledger_request", LedgerRequest, "To the device, not retained"),
    ("commands", "command", Command, "To the device, not retained"),
    ("replies", "reply", Reply, "QoS 1, one a command"),
)
