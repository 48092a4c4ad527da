"""The report's plots, as inline SVG. Lines stretch with the page's width, and text keeps its size."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from edgeguard.config.playbook import PlaybookConfig
from edgeguard.recorder.files import Record
from edgeguard.recorder.history import unix_s_of
from edgeguard.recorder.markup import key, note, text, when
from edgeguard.recorder.rows import PICTURE_FIGURES, picture_key
from edgeguard.recorder.series import Series

_WIDTH = 1000
_TOP, _BOTTOM = 12, 132
_COLOURS = ("#1660b0", "#d97a00", "#8d99a8")
_LIMIT_COLOUR = "#b3261e"
_ACTIONS = {
    "model_switched": ("model switched", "#7b3fb3"),
    "worker_restarted": ("worker restarted", "#0a7d62"),
}
_TIME_STEPS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 43_200)
_DAY_S = 86_400
_LABELS_ON_A_PHONE = 3


@dataclass(frozen=True)
class Plot:
    title: str
    unit: str
    labels: dict[str, str]  # by measure
    limits: dict[str, float | None]
    per_unit: float = 1.0
    from_zero: bool = True


def plots(series: Series, playbook: PlaybookConfig, events: Sequence[Record]) -> str:
    limit_s, memory = playbook.latency.p95_above_s, playbook.memory
    wanted = [
        Plot(
            "Latency",
            "ms",
            {"latency_p50_ms": "P50", "latency_p95_ms": "P95", "latency_p99_ms": "P99"},
            {"P95 limit": limit_s and limit_s * 1000},
        ),
        Plot("Frame rate", "FPS", {"inspected_fps": "inspected", "captured_fps": "captured"}, {}),
        Plot(
            "Worker memory",
            "MB",
            {"rss_bytes": "RSS", "gpu_memory_bytes": "GPU memory"},
            {"restart above": memory.restart_above_bytes, "alert above": memory.alert_above_bytes},
            per_unit=1e6,
        ),
        Plot("Load", "%", {"cpu_percent": "CPU", "gpu_percent": "GPU", "emc_percent": "memory bus"}, {}),
        Plot("Temperature", "°C", {"temp_c": "hottest sensor"}, {}),
    ]
    actions = [each for each in events if each["kind"] in _ACTIONS]
    drawn = {plot.title: _figure(plot, series, actions) for plot in wanted}
    unread = ", ".join(title.lower() for title, figure in drawn.items() if not figure)
    return "\n".join(drawn.values()) + (note(f"No readings of {unread}.") if unread else "")


def picture_plots(series: Series) -> Iterator[str]:
    for camera in series.cameras:
        labels = {picture_key(camera, figure): figure for figure in PICTURE_FIGURES}
        yield _figure(Plot(f"Camera {camera}", "% of its reference", labels, {}), series, [])


def yield_plot(series: Series) -> str:
    return _figure(Plot("Yield by hour", "%", {"yield_percent": "passed"}, {}, from_zero=False), series, [])


def drawing(title: str, height: int, shapes: Iterable[str], labels: Iterable[str]) -> str:
    """Shapes are placed by `x_of`, and labels by a percentage of the width."""
    return (
        f'<svg height="{height}" role="img" aria-label="{text(title)}">'
        f'<svg viewBox="0 0 {_WIDTH} {height}" preserveAspectRatio="none">{"".join(shapes)}</svg>'
        f"{''.join(labels)}</svg>"
    )


def x_of(unix_s: float, since_s: float, until_s: float) -> float:
    share = (unix_s - since_s) / max(until_s - since_s, 1)
    return round(_WIDTH * min(1, max(0, share)), 1)


def time_axis(since_s: float, until_s: float, y: int) -> str:
    span_s = max(until_s - since_s, 1)
    step_s = next(
        (each for each in _TIME_STEPS_S if span_s / each <= 8), _DAY_S * math.ceil(span_s / 8 / _DAY_S)
    )
    form = "%H:%M:%S" if step_s < 60 else "%H:%M" if span_s <= _DAY_S else "%b %d %H:%M"
    zone = datetime.fromtimestamp(since_s).astimezone().utcoffset()
    first_s = since_s + -(since_s + (zone.total_seconds() if zone else 0)) % min(step_s, _DAY_S)
    ticks = []
    times_s = range(round(first_s), int(until_s) + 1, step_s)
    labelled_every = math.ceil(len(times_s) / _LABELS_ON_A_PHONE)
    for number, unix_s in enumerate(times_s):
        x = f"{100 * x_of(unix_s, since_s, until_s) / _WIDTH:.2f}%"
        label = datetime.fromtimestamp(unix_s).strftime(form).removesuffix(" 00:00")
        minor = ' class="minor"' if number % labelled_every else ""
        ticks.append(
            f'<line x1="{x}" x2="{x}" y1="{y}" y2="{y + 4}" stroke="#566273"/>'
            f'<text{minor} x="{x}" y="{y + 17}" text-anchor="middle">{label}</text>'
        )
    return "".join(ticks)


class _Scale:
    def __init__(self, series: Series, values: Sequence[float], *, from_zero: bool) -> None:
        self._series = series
        highest = max(1, *values)
        lowest = min(0 if from_zero else highest - 4, *values)
        rough = (highest - lowest) / 4
        magnitude = 10 ** math.floor(math.log10(rough))
        step = next(each * magnitude for each in (1, 2, 2.5, 5, 10) if each * magnitude >= rough)
        self.ticks: list[float] = [
            at * step for at in range(math.floor(lowest / step), math.ceil(highest / step) + 1)
        ]

    def x(self, unix_s: float) -> float:
        return x_of(unix_s, self._series.since_s, self._series.until_s)

    def y(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)


def _figure(plot: Plot, series: Series, actions: Sequence[Record]) -> str:
    lines = {name: found for name in plot.labels if (found := series.lines(name))}
    if not lines:
        return ""
    limits = {label: value / plot.per_unit for label, value in plot.limits.items() if value}
    values = [value / plot.per_unit for found in lines.values() for line in found for _, value in line]
    scale = _Scale(
        series, [*values, *limits.values(), *([100] if plot.unit == "%" else [])], from_zero=plot.from_zero
    )
    colours = dict(zip(plot.labels, _COLOURS, strict=False))
    parts = [*(_across(scale.y(tick), 'stroke="#e3e7ed"') for tick in scale.ticks), *_marks(scale, actions)]
    for name, found in reversed(lines.items()):
        # "h0" makes a lone point a dot.
        path = "".join(
            f"M{' '.join(f'{scale.x(at_s)},{scale.y(value / plot.per_unit)}' for at_s, value in line)}h0"
            for line in found
        )
        thickness = 7 if all(len(line) == 1 for line in found) else 1.7
        parts.append(
            f'<path d="{path}" fill="none" stroke="{colours[name]}" stroke-width="{thickness}" '
            'stroke-linecap="round" stroke-linejoin="round"/>'
        )
    dashed = f'stroke="{_LIMIT_COLOUR}" stroke-dasharray="6 4"'
    parts += [_across(scale.y(value), dashed) for value in limits.values()]
    labels = [time_axis(series.since_s, series.until_s, _BOTTOM), *_value_labels(scale, limits, plot.unit)]
    keys = [key(plot.labels[name], colours[name]) for name in lines]
    keys += [key(*_ACTIONS[kind]) for kind in _ACTIONS if any(each["kind"] == kind for each in actions)]
    return (
        f"<figure><figcaption><b>{text(plot.title)} ({plot.unit})</b> {''.join(keys)}</figcaption>"
        f"{drawing(plot.title, _BOTTOM + 22, parts, labels)}</figure>"
    )


def _across(y: float, style: str) -> str:
    return f'<path d="M0 {y}H{_WIDTH}" {style}/>'


def _value_labels(scale: _Scale, limits: dict[str, float], unit: str) -> Iterator[str]:
    for tick in scale.ticks:
        yield f'<text x="-6" y="{scale.y(tick) + 4:.1f}" text-anchor="end">{tick:g}</text>'
    for side, (label, value) in zip(('x="4"', 'x="100%" text-anchor="end"'), limits.items(), strict=False):
        yield (
            f'<text {side} y="{scale.y(value) - 3:.1f}" style="fill:{_LIMIT_COLOUR}" stroke="#fff" '
            f'stroke-width="3" paint-order="stroke">{label} {value:g} {unit}</text>'
        )


def _marks(scale: _Scale, actions: Sequence[Record]) -> Iterator[str]:
    """One of a kind for each few pixels, however many there were."""
    for event in {(each["kind"], scale.x(unix_s_of(each)) // 3): each for each in actions}.values():
        unix_s, colour = unix_s_of(event), _ACTIONS[event["kind"]][1]
        yield (
            f'<path d="M{scale.x(unix_s)} {_BOTTOM}V8l-4 -7h8l-4 7" stroke="{colour}" fill="{colour}">'
            f"<title>{when(unix_s)} {text(event['message'])}</title></path>"
        )
