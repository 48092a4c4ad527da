"""Whether a device is there. Only a message that it has just sent says so: a retained one may be any age."""

import math

from pydantic import BaseModel

from edgeguard.dashboard.clock import Now

# Longer than it takes to notice a frozen broker, which would otherwise look like a silent fleet.
_SILENT_AFTER_AT_LEAST_S = 15.0
_MISSED_METRICS = 3
_ASSUMED_STEP_S = 60.0  # For a device that has not yet shown how often it sends metrics.
_LONGEST_STEP_S = 86_400.0
# A broker that is being stopped publishes every device's will, and then hangs up on the dashboard.
_WILL_WAITS_S = 0.25
_WILL_IS_THE_BROKERS_WITHIN_S = 3.0
_RECONNECTS_WITHIN_S = 15.0


class Absence(BaseModel):
    """The part that outlives the dashboard, so that a restart does not bring a dead line back."""

    silent_since_s: float | None = None
    was_silent_at_start: bool = False  # Its silence may then have begun before `silent_since_s`.
    has_will: bool = False
    will_since_s: float | None = None


class Liveness:
    def __init__(self, absence: Absence, step_s: float, now: Now, *, connected: bool) -> None:
        self.absence = absence
        self.is_heard = False  # Since the dashboard last connected.
        self.expect_every(step_s)
        self._last_unix_s, self._was_ever_heard = now.unix_s, False
        self._expected_from_s = now.monotonic_s if connected else math.inf
        self._will_came_s = self._will_counts_from_s = self._reconnected_s = -math.inf
        self._has_lost_broker = False

    def expect_every(self, step_s: float) -> None:
        """0 means that it is not known how often the device sends metrics."""
        step_s = min(step_s or _ASSUMED_STEP_S, _LONGEST_STEP_S)
        self.silent_after_s = max(_SILENT_AFTER_AT_LEAST_S, _MISSED_METRICS * step_s)

    def is_lost(self, now: Now) -> bool:
        return self.absence.has_will and now.monotonic_s >= self._will_counts_from_s

    def silent_since_s(self, now: Now) -> float | None:
        if self.absence.silent_since_s is not None:
            return self.absence.silent_since_s
        return self._last_unix_s if now.monotonic_s - self._expected_from_s > self.silent_after_s else None

    @property
    def may_be_silent_for_longer(self) -> bool:
        is_noted = self.absence.silent_since_s is not None
        return self.absence.was_silent_at_start if is_noted else not self._was_ever_heard

    def note_silence(self, now: Now) -> bool:
        """Whether there is something new to store."""
        self.absence.was_silent_at_start = self.may_be_silent_for_longer
        before, self.absence.silent_since_s = self.absence.silent_since_s, self.silent_since_s(now)
        return before != self.absence.silent_since_s

    def on_message(self, now: Now) -> bool:
        """Whether there is something new to store."""
        self.is_heard, self._last_unix_s, self._expected_from_s = True, now.unix_s, now.monotonic_s
        self._was_ever_heard = True
        was_absent = self.absence.has_will or self.absence.silent_since_s is not None
        if was_absent:
            self.absence.silent_since_s = None
            self.forget_will()
        return was_absent

    def on_will(self, now: Now, *, retained: bool) -> None:
        if self.absence.has_will:
            return
        silent_since_s = self.silent_since_s(now)
        self.absence.has_will = True
        self.absence.will_since_s = silent_since_s or (None if retained else now.unix_s)
        if retained:
            self._will_counts_from_s = self._reconnected_s + _RECONNECTS_WITHIN_S
        else:
            self._will_came_s, self._will_counts_from_s = now.monotonic_s, now.monotonic_s + _WILL_WAITS_S

    def forget_will(self) -> None:
        self.absence.has_will, self.absence.will_since_s = False, None

    def lose_broker(self, now: Now) -> None:
        self.note_silence(now)
        if not self.is_lost(now) or now.monotonic_s - self._will_came_s <= _WILL_IS_THE_BROKERS_WITHIN_S:
            self.forget_will()
        self.is_heard, self._expected_from_s, self._has_lost_broker = False, math.inf, True

    def gain_broker(self, now: Now) -> None:
        self._expected_from_s = now.monotonic_s
        if self._has_lost_broker:
            self._reconnected_s = now.monotonic_s
