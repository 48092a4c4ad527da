"""Replace a worker that has outgrown a limit or is about to, and notice when that does not help."""

from edgeguard.config.playbook import MemoryConfig
from edgeguard.core.playbook.decisions import Decision, Replace
from edgeguard.core.playbook.diagnosis.core import Diagnosis
from edgeguard.core.playbook.diagnosis.exhaustion import USABLE_DESCRIPTORS, Due
from edgeguard.core.playbook.observation import Observation
from edgeguard.core.playbook.orders import Orders
from edgeguard.rate_limit import backoff_s
from edgeguard.readings import Reading
from edgeguard.text.sentences import say
from edgeguard.types import Reason, Report, alarm

# A fresh worker's size is read this long after it takes over, once its first real frames are through.
_SETTLE_S = 1.0
_STALE_READING_S = 6.0
_QUICK_RESTARTS_BEFORE_SWITCH = 3
_FIRST_PAUSE_S = 60.0
_ALERT_REARMS_AT = 0.95
_EPISODE_ENDS_AT = 0.9
_NEED_ENDS_AFTER_S = 60.0


class MemoryRule:
    def __init__(self, config: MemoryConfig, orders: Orders, diagnosis: Diagnosis) -> None:
        self._config = config
        self._orders = orders
        self._diagnosis = diagnosis
        self._started_s = 0.0
        self._fresh_bytes: int | None = None
        self._last_bytes: int | None = None
        self._old_workers_bytes: int | None = None
        self._needed_at_age_s: float | None = None
        self._proposed_at: dict[str, float] = {}
        self._last_need_s = 0.0
        self.alarm: Report | None = None
        self.start_afresh()

    def start_afresh(self) -> None:
        self._restarted = False
        self._quick_restarts = 0
        self._useless_for: str | None = None

    def worker_started(self, t_s: float, *, for_growth: bool) -> None:
        if for_growth:
            age_s = t_s - self._started_s if self._needed_at_age_s is None else self._needed_at_age_s
            self._quick_restarts = self._quick_restarts + 1 if age_s < self._config.recurs_within_s else 0
            self._restarted = True
        self._started_s, self._old_workers_bytes = t_s, self._last_bytes
        self._fresh_bytes = self._needed_at_age_s = None

    def restart_judged(self, resource: str, *, helped: bool) -> None:
        self._useless_for = None if helped else resource

    def alert(self, seen: Observation) -> list[Decision]:
        rss_bytes, limit_bytes = seen.reading.rss_bytes, self._config.alert_above_bytes
        if rss_bytes is None or limit_bytes is None:
            return []
        if rss_bytes <= limit_bytes * _ALERT_REARMS_AT:
            self.alarm = None
        if self.alarm is not None or rss_bytes <= limit_bytes:
            return []
        evidence = {"rss_bytes": rss_bytes, "limit_bytes": limit_bytes}
        self.alarm = alarm("memory_above_alert", say("playbook.memory_alert", **evidence), evidence=evidence)
        return [self.alarm]

    def decide(self, seen: Observation) -> list[Decision]:
        orders, age_s = self._orders, seen.t_s - self._started_s
        self._end_episodes(seen)
        over_limit = self._over_limit(seen.reading.rss_bytes, age_s)
        forecast = self._diagnosis.exhaustion.due_for_handover
        need = forecast if forecast and forecast.running_out else over_limit or forecast
        need = need or (_short_of_descriptors(seen.reading) if age_s >= _STALE_READING_S else None)
        if need is None:
            if self._needed_at_age_s is not None and seen.t_s - self._last_need_s >= _NEED_ENDS_AFTER_S:
                self._needed_at_age_s = None  # The same worker has given the memory back.
                orders.episode_over("memory")
            if self._needed_at_age_s is None and age_s >= self._config.recurs_within_s:
                self.start_afresh()
                orders.episode_over("memory")
            return []
        self._last_need_s = seen.t_s
        if self._needed_at_age_s is None:
            self._needed_at_age_s = age_s
        reason: Reason = "descriptors" if need.resource == "open_fds" else "memory"
        restart = Replace(orders.rung, reason, need.clause, need.evidence)
        if (why := self._why_no_restart(need)) is None:
            self._proposed_at.setdefault(need.resource, getattr(seen.reading, need.resource) or 0)
            return orders.act(need.resource, restart)
        if need.resource == "mem_available_bytes" and self._useless_for == need.resource:
            return []  # something else is taking it
        if (lighter := orders.ladder.lighter_than(orders.rung, seen.t_s)) is not None:
            return orders.act(need.resource, Replace(lighter, reason, why, need.evidence))
        alarms = orders.exhausted("memory", why, need.evidence)
        # A leak on the last rung is still handed over, ever more rarely: running out would cost frames.
        rounds = max(1, self._quick_restarts - _QUICK_RESTARTS_BEFORE_SWITCH + 1)
        rested = age_s >= backoff_s(rounds, _FIRST_PAUSE_S, self._config.recurs_within_s)
        if need.running_out or (rested and self._diagnosis.exhaustion.is_growing(need.resource)):
            return [*alarms, *orders.act(need.resource, restart)]
        return alarms

    def _end_episodes(self, seen: Observation) -> None:
        """Where nothing is carried out, an episode lasts until the reading is well back."""
        for resource, then in list(self._proposed_at.items()):
            now = getattr(seen.reading, resource)
            if now is None:
                continue
            used, before = (then, now) if resource == "mem_available_bytes" else (now, then)
            if used < before * _EPISODE_ENDS_AT:
                del self._proposed_at[resource]
                self._orders.episode_over(resource)

    def _over_limit(self, rss_bytes: int | None, age_s: float) -> Due | None:
        if rss_bytes is None:
            return None
        self._last_bytes = rss_bytes
        if self._fresh_bytes is None:
            if age_s < (_STALE_READING_S if rss_bytes == self._old_workers_bytes else _SETTLE_S):
                return None
            self._fresh_bytes = rss_bytes
        limit_bytes = self._config.restart_above_bytes
        if limit_bytes is None or rss_bytes <= limit_bytes:
            return None
        why = say("playbook.why_memory", rss_bytes=rss_bytes, limit_bytes=limit_bytes)
        evidence = {"resource": "rss_bytes", "rss_bytes": rss_bytes, "limit_bytes": limit_bytes}
        return Due("rss_bytes", why, {**evidence, "fresh_bytes": self._fresh_bytes}, running_out=False)

    def _why_no_restart(self, need: Due) -> str | None:
        limit_bytes = self._config.restart_above_bytes
        if self._restarted and limit_bytes is not None and (self._fresh_bytes or 0) > limit_bytes:
            return say("playbook.why_fresh_is_over", why=need.clause)
        if self._useless_for == need.resource:
            return say("playbook.why_restart_useless", why=need.clause)
        if self._quick_restarts >= _QUICK_RESTARTS_BEFORE_SWITCH:
            return say("playbook.why_restarts_recur", why=need.clause)
        return None


def _short_of_descriptors(reading: Reading) -> Due | None:
    """They may have risen in one step, which no forecast shows."""
    used, limit = reading.open_fds, reading.fd_limit
    if used is None or limit is None or used < limit * USABLE_DESCRIPTORS:
        return None
    why = say("playbook.why_descriptors", open_fds=used, limit_fds=limit)
    return Due(
        "open_fds", why, {"resource": "open_fds", "open_fds": used, "limit_fds": limit}, running_out=False
    )
