"""One device, as the dashboard has heard it, and the condition that follows from that."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from edgeguard.dashboard.clock import DeviceClock, Now
from edgeguard.dashboard.inbound import Alarm, Event, Metrics, Quality, Review, Status, Text
from edgeguard.dashboard.ledger import LedgerCopy, Place
from edgeguard.dashboard.liveness import Absence, Liveness
from edgeguard.dashboard.readings import Minute, Readings
from edgeguard.dashboard.shift import Shift
from edgeguard.dashboard.translation import text
from edgeguard.text.sentences import say

Condition = Literal[
    "not_inspecting",
    "offline",
    "silent",
    "unreadable",
    "alarm",
    "degraded",
    "warning",
    "unheard",
    "starting",
    "stopped",
    "maintenance",
    "idle",
    "healthy",
]
ACTION_KINDS = {
    "model_switched",
    "worker_restarted",
    "action_failed",
    "camera_restored",
    "config_applied",
    "config_rolled_back",
    "product_selected",
}
_JUDGED_KINDS = ("model_switched", "worker_restarted")
_DOUBT_WARNS_FOR_S = 3600.0  # On a device that has no reset for it.
_REVIEWS_KEPT = 32
OUT_OF_REACH = ("offline", "silent", "unreadable")
_DECLARED: dict[str | None, Condition] = {"line_stopped": "stopped", "maintenance": "maintenance"}


class Remark(Text):
    unix_s: float
    time_is_unsure: bool = False
    awaits_outcome: bool = False
    outcome: Text | None = None
    cameras: JsonValue = None  # Those of its pipeline.


class Known(BaseModel):
    """The part that outlives the dashboard, so that a dead device does not drop off the page."""

    first_heard_unix_s: float = 0.0
    status: Status | None = None  # The last that the device itself sent: a will does not replace it.
    since_unix_s: float | None = None
    anomaly_unix_s: float | None = None
    action: Remark | None = None
    switch: Remark | None = None  # It explains a lighter model, whatever has been tried since.
    doubt: Remark | None = None  # The latest `parts_in_doubt`.
    challenge: Remark | None = None  # The latest `challenge_done`.
    reviews: dict[str, Review] = {}  # The latest, by record. `counts` lists rejects without them.
    step_s: float = 0.0  # The longest time between two of its metrics messages.
    absence: Absence = Field(default_factory=Absence)
    clock: DeviceClock = Field(default_factory=DeviceClock)


class Device:
    def __init__(
        self,
        name: str,
        known: Known,
        place: Place | None,
        now: Now,
        keep: Callable[[Minute], None],
        *,
        connected: bool,
    ) -> None:
        self.name, self.known = name, known
        self.liveness = Liveness(known.absence, known.step_s, now, connected=connected)
        self.readings, self.shift, self.ledger = Readings(name, now, keep), Shift(), LedgerCopy(place)
        self.metrics: Metrics | None = None
        self.metrics_s = self.status_s = self.any_message_s = now.monotonic_s
        self._run: tuple[str, float] | None = None  # Its id, and its start on the monotonic clock.
        self.picture_turn_s = float("-inf")  # When it was last asked for a part's picture, or will be.
        self.unreadable_messages = 0
        self.status_is_unreadable = False

    @property
    def quality(self) -> Quality | None:
        return self.known.status.quality if self.known.status else None

    def on_status(self, status: Status, now: Now, *, retained: bool) -> None:
        known, before = self.known, self.known.status
        self.status_is_unreadable, self.status_s = False, now.monotonic_s
        if (status.state, status.reason) == ("offline", "connection_lost"):
            self.liveness.on_will(now, retained=retained)
            known.status = before or status
            return
        self._note_changes(before, status, now, retained=retained)
        known.status, known.clock.is_synced = status, status.clock_synced
        known.step_s = status.metrics_every_s or known.step_s
        self.liveness.expect_every(known.step_s)
        # A device whose loop is stuck may still reconnect, and repeat its last status.
        is_repeat = status == before and self.liveness.silent_since_s(now) is not None
        if not retained and status.run_id != (self._run and self._run[0]):
            self._note_run(status.run_id, status.uptime_s, now)
        if not retained and not is_repeat:
            self.liveness.on_message(now)
        elif status != before:
            self.liveness.forget_will()

    def on_metrics(self, metrics: Metrics, now: Now) -> bool:
        """Whether there is something new to store."""
        self.metrics, self.metrics_s = metrics, now.monotonic_s
        self.known.clock.compare(metrics, now)
        self._note_run(metrics.run_id, metrics.uptime_s, now)
        self.readings.on_metrics(metrics, now)
        return self.liveness.on_message(now)

    def on_event(self, event: Event, unix_s: float, *, time_is_unsure: bool) -> None:
        remark = Remark(
            unix_s=unix_s, time_is_unsure=time_is_unsure, message=event.message, sentence=event.sentence
        )
        if event.kind in ACTION_KINDS:
            remark.awaits_outcome, self.known.action = event.kind in _JUDGED_KINDS, remark
            remark.cameras = event.data.get("cameras")
            if event.kind == "model_switched":
                self.known.switch = remark
        elif event.kind == "action_outcome":
            self._on_outcome(event.text, event.data.get("cameras"))
        elif event.kind == "parts_in_doubt":
            self.known.doubt = remark
        elif event.kind == "challenge_done":
            self.known.challenge = remark
        elif event.kind == "part_reviewed":
            with suppress(KeyError, ValueError):
                reviews = self.known.reviews | {
                    str(event.data["record"])[:100]: Review.model_validate(event.data)
                }
                self.known.reviews = dict(list(reviews.items())[-_REVIEWS_KEPT:])

    def is_current(self, now: Now) -> bool:
        return self.liveness.is_heard and self.condition(now)[0] not in OUT_OF_REACH

    def uptime(self, now: Now) -> tuple[str, float] | None:
        """Its run, and how long that has lasted at least: a message's delay only makes the figure smaller."""
        return self._run and (self._run[0], now.monotonic_s - self._run[1])

    def doubt(self, now: Now) -> tuple[Text, float | None] | None:
        """About parts in doubt that nobody has seen to yet, and since when."""
        doubt, quality = self.known.doubt, self.quality
        if quality is None:
            return (
                (doubt.text, doubt.unix_s)
                if doubt and now.unix_s - doubt.unix_s < _DOUBT_WARNS_FOR_S
                else None
            )
        if not quality.parts_in_doubt:
            return None
        return (doubt.text, doubt.unix_s) if doubt else (text(say("dashboard.parts_in_doubt")), None)

    def alarms(self) -> list[Alarm]:
        """Those that stand, with their times by the dashboard's clock."""
        standing, local = self.known.status.alarms if self.known.status else [], self.known.clock.local
        return [each.model_copy(update={"since_ts": local(each.since_ts)}) for each in standing]

    def condition(self, now: Now) -> tuple[Condition, float | None]:
        """And since when, if that is known."""
        known, status = self.known, self.known.status
        if status is None or self.status_is_unreadable:
            return "unreadable", None
        since_s = known.since_unix_s or known.clock.local(status.since_ts)
        if status.state == "offline":
            return "offline", since_s or known.absence.will_since_s
        if self.liveness.is_lost(now):
            return "offline", known.absence.will_since_s
        if (silent_since_s := self.liveness.silent_since_s(now)) is not None:
            return "silent", silent_since_s
        if status.state == "not_inspecting":
            return "not_inspecting", since_s
        alarms = self.alarms() if status.alarms else []
        if alarms and (critical := [each.since_ts for each in alarms if each.severity == "critical"]):
            return "alarm", _latest(critical)
        if status.state == "degraded":
            return "degraded", since_s
        doubt = self.doubt(now)
        if alarms or doubt or (status.anomalies and status.state == "healthy"):
            times_s = [each.since_ts for each in alarms] + ([doubt[1]] if doubt else [])
            return "warning", _latest([known.anomaly_unix_s, *times_s])
        if not self.liveness.is_heard:
            return "unheard", None
        return _DECLARED.get(status.reason, status.state), since_s

    def _note_run(self, run_id: str | None, uptime_s: float | None, now: Now) -> None:
        if run_id is not None and uptime_s is not None:
            self._run = run_id, now.monotonic_s - uptime_s

    def _on_outcome(self, outcome: Text, cameras: JsonValue) -> None:
        """It is about its pipeline's latest switch or restart, not about a camera that was restored since."""
        remarks = self.known.action, self.known.switch
        waiting = [each for each in remarks if each and each.awaits_outcome and each.cameras == cameras]
        for each in waiting:
            each.awaits_outcome = False
            if each.unix_s == waiting[0].unix_s:
                each.outcome = outcome

    def _note_changes(self, before: Status | None, status: Status, now: Now, *, retained: bool) -> None:
        known, is_seen_live = self.known, self.liveness.is_heard and not retained
        is_same = before is not None and _kind(before) == _kind(status)
        if status.since_ts is not None and not is_seen_live:
            known.since_unix_s = None  # The device knows what happened while the dashboard did not hear it.
        elif not is_same:
            known.since_unix_s = None if retained else now.unix_s
        if not status.anomalies:
            known.anomaly_unix_s = None
        elif not retained and len(status.anomalies) > (len(before.anomalies) if before else 0):
            known.anomaly_unix_s = now.unix_s


def _kind(status: Status) -> tuple[object, ...]:
    return status.state, status.run_id, status.state == "idle" and status.reason


def _latest(times_s: list[float | None]) -> float | None:
    return max((each for each in times_s if each is not None), default=None)
