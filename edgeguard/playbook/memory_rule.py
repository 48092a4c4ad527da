"""Replace a worker that has outgrown a limit or is about to, and notice when that is no cure."""

from edgeguard.config.playbook import MemoryConfig
from edgeguard.events import alarm
from edgeguard.playbook.decisions import Decision, Reason, Replace
from edgeguard.playbook.diagnosis import Diagnosis
from edgeguard.playbook.exhaustion import Due
from edgeguard.playbook.observation import Observation
from edgeguard.playbook.orders import Orders
from edgeguard.units import format_size

# A fresh worker's size is read this long after it takes over, once its first real frames are through.
_SETTLE_S = 1.0
_STALE_READING_S = 6.0
_QUICK_RESTARTS_BEFORE_SWITCH = 3
_FIRST_PAUSE_S = 60.0
_ALERT_REARMS_AT = 0.95
_EPISODE_ENDS_AT = 0.9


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
        self._alerted = False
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
        was_alerted = self._alerted
        self._alerted = rss_bytes > (limit_bytes * _ALERT_REARMS_AT if was_alerted else limit_bytes)
        if was_alerted or not self._alerted:
            return []
        message = (
            f"The worker uses {format_size(rss_bytes)}, over the alarm level of {format_size(limit_bytes)}."
        )
        evidence = {"rss_bytes": rss_bytes, "limit_bytes": limit_bytes}
        return [alarm("memory_above_alert", message, evidence=evidence)]

    def decide(self, seen: Observation) -> list[Decision]:
        orders, age_s = self._orders, seen.t_s - self._started_s
        self._end_episodes(seen)
        over_limit = self._over_limit(seen.reading.rss_bytes, age_s)
        forecast = self._diagnosis.exhaustion.due_for_handover
        need = forecast if forecast and forecast.running_out else over_limit or forecast
        if need is None:
            if self._needed_at_age_s is None and age_s >= self._config.recurs_within_s:
                self.start_afresh()
                orders.episode_over("memory")
            return []
        if self._needed_at_age_s is None:
            self._needed_at_age_s = age_s
        reason: Reason = "descriptors" if need.resource == "open_fds" else "memory"
        restart = Replace(orders.rung, reason, need.clause, need.evidence)
        if (futility := self._futility(need)) is None:
            self._proposed_at.setdefault(need.resource, getattr(seen.reading, need.resource) or 0)
            return orders.act(need.resource, restart)
        if need.resource == "mem_available_bytes" and self._useless_for == need.resource:
            return []  # something else is taking it
        why = f"the worker's {need.clause.removeprefix('its ')}, and {futility}"
        if (lighter := orders.ladder.lighter_than(orders.rung, seen.t_s)) is not None:
            return orders.act(need.resource, Replace(lighter, reason, why, need.evidence))
        alarms = orders.exhausted("memory", why, need.evidence)
        # A leak on the last rung is still handed over, ever more rarely: running out would cost frames.
        doublings = min(max(0, self._quick_restarts - _QUICK_RESTARTS_BEFORE_SWITCH), 20)
        rested = age_s >= min(_FIRST_PAUSE_S * 2**doublings, self._config.recurs_within_s)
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
        why = f"its memory reached {format_size(rss_bytes)}, over the limit of {format_size(limit_bytes)}"
        evidence = {"resource": "rss_bytes", "rss_bytes": rss_bytes, "limit_bytes": limit_bytes}
        return Due("rss_bytes", why, {**evidence, "fresh_bytes": self._fresh_bytes}, running_out=False)

    def _futility(self, need: Due) -> str | None:
        limit_bytes = self._config.restart_above_bytes
        if self._restarted and limit_bytes is not None and (self._fresh_bytes or 0) > limit_bytes:
            return "a fresh worker is over it too"
        if self._useless_for == need.resource:
            return "the last restart did not help"
        return "restarts do not last" if self._quick_restarts >= _QUICK_RESTARTS_BEFORE_SWITCH else None
