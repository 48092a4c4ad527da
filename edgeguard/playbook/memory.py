"""The memory rule: restart a worker that has grown, and notice when restarting is no cure."""

from typing import Literal

from edgeguard.config.playbook import MemoryConfig

# A fresh worker's size is read this long after it takes over, once its first real frames are through.
_SETTLE_S = 1.0
_QUICK_RESTARTS_BEFORE_SWITCH = 3
# A worker that is over the limit from birth is still replaced once it has grown by this much.
_GROWTH_OVER_FRESH = 1.5
_ALERT_REARMS_AT = 0.95

Verdict = Literal["fine", "restart", "recurring", "unmeetable"]


class MemoryRule:
    def __init__(self, config: MemoryConfig) -> None:
        self._config = config
        self._started_s = 0.0
        self._restarted = False
        self._quick_restarts = 0
        self._alerted = False
        self.fresh_bytes: int | None = None

    def worker_started(self, t_s: float, *, same_model: bool, for_memory: bool) -> None:
        quick = t_s - self._started_s < self._config.recurs_within_s
        if not same_model:
            self._restarted, self._quick_restarts = False, 0
        elif for_memory:
            self._restarted = True
            self._quick_restarts = self._quick_restarts + 1 if quick else 0
        self._started_s = t_s
        self.fresh_bytes = None

    def judge(self, t_s: float, rss_bytes: int) -> Verdict:
        age_s = t_s - self._started_s
        if self.fresh_bytes is None:
            if age_s < _SETTLE_S:
                return "fine"
            self.fresh_bytes = rss_bytes
        limit_bytes = self._config.restart_above_bytes
        if limit_bytes is None or rss_bytes <= limit_bytes:
            return "fine"
        if self._restarted and self.fresh_bytes > limit_bytes:
            return "restart" if rss_bytes > self.fresh_bytes * _GROWTH_OVER_FRESH else "unmeetable"
        if self._quick_restarts >= _QUICK_RESTARTS_BEFORE_SWITCH and age_s < self._config.recurs_within_s:
            return "recurring"
        return "restart"

    def newly_over_alert(self, rss_bytes: int) -> bool:
        limit_bytes = self._config.alert_above_bytes
        if limit_bytes is None:
            return False
        was_alerted = self._alerted
        self._alerted = rss_bytes > (limit_bytes * _ALERT_REARMS_AT if was_alerted else limit_bytes)
        return self._alerted and not was_alerted
