"""What the page shows of a device's past: plots, coverage and events."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from edgeguard.dashboard import inbound, ledger
from edgeguard.dashboard.clock import DeviceClock, Now
from edgeguard.dashboard.coverage import Coverage
from edgeguard.dashboard.device import ACTION_KINDS
from edgeguard.dashboard.fleet import Fleet
from edgeguard.dashboard.readings import RECENT_S, SERIES, Minute
from edgeguard.dashboard.translation import reason_text

EVENTS_SHOWN = 100
_DOUBTS_SHOWN, _DOUBTS_SHOW_FOR_S = 20, 86_400
_SHORTEST_PLOT_S = 120
# A period is filed under the minute in which it ends, which may be this long after it began.
_LONGEST_PERIOD_S = 1800
# A device sends its ledger once a minute. A longer lag is shown as a gap.
_LEDGER_LAG_S = 150


def past(fleet: Fleet, name: str, now: Now, span_s: float, most_events: int = EVENTS_SHOWN) -> dict[str, Any]:
    since_s, recent = now.unix_s - span_s, []
    with fleet.device(name) as device:
        if span_s <= RECENT_S:
            recent = device.readings.recent_samples()
            # A new device's first readings would be a sliver at the edge of the plot.
            since_s = max(since_s, min(device.known.first_heard_unix_s, now.unix_s - _SHORTEST_PLOT_S))
        status, stale_after_s = device.known.status, device.liveness.silent_after_s
        clock = device.known.clock.model_copy(deep=True)
    events = [_shown_event(each, clock, now) for each in fleet.history.events(name)]
    coarse_until_s = (recent[0][0] if recent else None) or now.unix_s + 1
    minutes = _minutes(fleet, name, since_s, now.unix_s)
    coarse = [
        each.worst for each in minutes if each.worst and since_s <= (each.worst[0] or 0) < coarse_until_s
    ]
    return {
        "since_s": since_s,
        "until_s": now.unix_s,
        "series": ["unix_s", *SERIES],
        "samples": coarse + recent,
        "minutes_until_s": coarse_until_s,
        "stale_after_s": stale_after_s,
        "coverage": [
            {
                "camera": camera,
                "periods": [
                    each._asdict() | {"because": each.reason and reason_text(each.reason)} for each in periods
                ],
            }
            for camera, periods in coverage(fleet, name, now, since_s, now.unix_s).items()
        ],
        "marks": [
            {key: event[key] for key in ("unix_s", "kind", "message")}
            for event in events
            if event["kind"] in ACTION_KINDS and event["unix_s"] >= since_s
        ],
        "starts_s": [event["unix_s"] for event in events if event["kind"] == "started"],
        "events": events[:most_events],
        "events_kept": len(events),
        "doubts": list(islice(_doubts(events, clock, now), _DOUBTS_SHOWN)),
        "growth": _memory_growth(events) if status and status.anomalies else None,
    }


def coverage(fleet: Fleet, name: str, now: Now, since_s: float, until_s: float) -> Coverage:
    """From the device's own ledger. Until that has come, nothing is known."""
    with fleet.device(name) as device:
        place = (device.ledger.place or ledger.Place(ledger_id="")).model_copy(deep=True)
        cameras = list(device.known.status.cameras) if device.known.status else []
        is_there = device.liveness.is_heard and device.condition(now)[0] not in ("offline", "silent")
        is_running = is_there and now.monotonic_s - device.ledger.caught_up_s < _LEDGER_LAG_S
    spans = fleet.history.spans(name, since_s, now.unix_s + _LONGEST_PERIOD_S)
    return ledger.coverage(place, spans, cameras, (since_s, until_s), is_running=is_running)


def _minutes(fleet: Fleet, name: str, since_s: float, until_s: float) -> list[Minute]:
    with fleet.device(name) as device:
        current = replace(device.readings.minute)
    stored = fleet.history.minutes(name, since_s, until_s)
    return [*(each for each in stored if each.opened_s != current.opened_s), current]


def _shown_event(stored: dict[str, Any], clock: DeviceClock, now: Now) -> dict[str, Any]:
    """An event may come before the metrics that show how wrong its device's clock is."""
    shown = {key: stored[key] for key in ("id", "kind", "severity", "data", "unix_s")}
    shown["message"] = inbound.Text.model_construct(
        message=stored["message"], sentence=stored.get("sentence")
    )
    if stored.get("time_is_unsure"):
        dated_s = clock.date(stored["run_id"], stored["uptime_s"])
        shown |= {"time_is_unsure": True} if dated_s is None else {"unix_s": min(dated_s, now.unix_s)}
    return shown


def _doubts(events: list[dict[str, Any]], clock: DeviceClock, now: Now) -> Iterator[dict[str, Any]]:
    for event in events:
        if event["kind"] == "parts_in_doubt" and now.unix_s - event["unix_s"] < _DOUBTS_SHOW_FOR_S:
            with suppress(ValueError):
                doubt = inbound.Doubt.model_validate(event["data"])
                yield {
                    "from_s": doubt.from_ts + clock.correction_s,
                    "to_s": doubt.to_ts + clock.correction_s,
                    "count": doubt.count,
                    "part_id": doubt.part_id,
                    "because": reason_text(doubt.cause),
                }


def _memory_growth(events: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The worker's leak, if the latest word on it is that it goes on."""
    for event in events:
        evidence = event["data"].get("evidence")
        if event["kind"] in ("started", "worker_restarted", "model_switched"):
            break
        is_about_memory = isinstance(evidence, dict) and evidence.get("resource") == "rss_bytes"
        if is_about_memory and event["data"].get("class") == "exhaustion":
            with suppress(ValueError):
                return None if event["kind"] != "anomaly" else dict(inbound.Growth.model_validate(evidence))
    return None
