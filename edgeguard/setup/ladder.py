"""Judges each ladder by what loading and timing its models showed. Pure."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from edgeguard.config.models import Ladder
from edgeguard.config.schema import Config
from edgeguard.core.revisions.model_loads import LoadResults
from edgeguard.modelspec import ModelInfo
from edgeguard.setup.finding import Finding, fail, ok, warning
from edgeguard.text.units import format_duration, format_size

# A smaller gain is within the measurement's noise, and not worth a worse model.
_LIGHTER_BELOW = 0.9
_SPEED_UP = "Use a smaller model or input_size, or a faster provider or power mode."


class Timing(NamedTuple):
    p95_ms: float
    footprint_bytes: int
    info: ModelInfo

    def __str__(self) -> str:
        where = f" on {self.info.place}" if self.info.place else ""
        return f"P95 {format_duration(self.p95_ms / 1000)}{where}, {format_size(self.footprint_bytes)}"


def timings_in(findings: LoadResults) -> dict[str, Timing]:
    return {
        name: Timing(ready.trial_p95_ms, findings.footprint_bytes[name], ready.info)
        for name, ready in findings.ready.items()
        if ready.trial_p95_ms is not None
    }


def check_ladder(
    config: Config, timings: Mapping[str, Timing], *, is_shared: bool = False
) -> Iterator[Finding]:
    """`is_shared`: the service was running, which slows what is timed beside it."""
    for ladder in config.ladders:
        yield from _check_one(config, ladder, timings, is_shared=is_shared)


def _check_one(
    config: Config, ladder: Ladder, timings: Mapping[str, Timing], *, is_shared: bool
) -> Iterator[Finding]:
    models = [config.models[place] for place in ladder.models]
    doubt = " It was timed beside the running service." if is_shared else ""
    limit_s, last = config.playbook.latency.p95_above_s, models[-1]
    fps = sum(config.cameras[name].fps or 0 for name in ladder.cameras)
    better: tuple[str, float] | None = None
    for model in models:
        if (timing := timings.get(model.name)) is None:
            continue
        said = f"Model {model.name} ({timing})"
        a_frame_ms = timing.p95_ms / timing.info.batch / model.every_nth_frame
        found = []
        if timing.info.fallback:
            fix = "Check the GPU's driver and libraries, and set inference.provider to refuse a fallback."
            found.append(warning(f"{said} has fallen back: {timing.info.fallback}.", fix))
        if better is not None and a_frame_ms > _LIGHTER_BELOW * better[1]:
            fix = "List the best model first and the lightest last, or lower this one's input_size."
            found.append(warning(f"{said} is not lighter than {better[0]}.{doubt}", fix))
        if limit_s is not None and timing.p95_ms > limit_s * 1000:
            level = fail if model is last and not is_shared else warning
            message = f"{said} is over the limit of {format_duration(limit_s)}.{doubt}"
            found.append(level(message, f"{_SPEED_UP} Or raise playbook.latency.p95_above."))
        elif a_frame_ms * fps > 1000:
            found.append(warning(f"{said} may not keep up with {fps:g} frames a second.{doubt}", _SPEED_UP))
        yield from found or [ok(f"{said} is ready{_merits(better, limit_s)}.")]
        better = (model.name, a_frame_ms)
    if len(models) == 1 and limit_s is not None:
        message = f"There is no lighter model to switch to from {last.name}."
        yield warning(message, "Add a second [[models]] table.")


def _merits(better: tuple[str, float] | None, limit_s: float | None) -> str:
    lighter = f", lighter than {better[0]}" if better else ""
    return lighter + (f", within the limit of {format_duration(limit_s)}" if limit_s else "")


def check_room(
    config: Config, timings: Mapping[str, Timing], available_bytes: int | None, running_bytes: int = 0
) -> Iterator[Finding]:
    """For a fresh worker beside each pipeline's at its restart limit. `running_bytes` is their size now."""
    if not timings or available_bytes is None:
        yield warning("Room for a handover is unknown, since no model was measured.", "See the models above.")
        return
    fresh_bytes = max(timing.footprint_bytes for timing in timings.values())
    limit_bytes = config.playbook.memory.restart_above_bytes
    if limit_bytes is not None and limit_bytes < 1.1 * fresh_bytes:
        yield warning(
            f"A fresh worker takes {format_size(fresh_bytes)}; restart_above is {format_size(limit_bytes)}.",
            "Raise playbook.memory.restart_above to about twice a fresh worker.",
        )
    ladders, full_bytes = config.ladders, 0
    for ladder in ladders:
        names = [config.models[place].name for place in ladder.models]
        own_bytes = max((timings[name].footprint_bytes for name in names if name in timings), default=0)
        full_bytes += max(limit_bytes or 0, own_bytes)
        if len(ladders) > 1 and own_bytes:
            cost = f"takes {format_size(own_bytes)} for its worker"
            yield ok(f"The pipeline of {', '.join(ladder.cameras)} ({', '.join(names)}) {cost}.")
    growth_bytes = max(0, full_bytes - running_bytes)
    needed_bytes = growth_bytes + fresh_bytes + config.inference.handover_margin_bytes
    figures = f"needs {format_size(needed_bytes)}, and {format_size(available_bytes)} is available."
    if needed_bytes <= available_bytes:
        yield ok(f"A handover {figures}")
    else:
        yield warning(
            f"A restart may miss frames while the model loads: a handover {figures}",
            "Lower playbook.memory.restart_above, stop other programs, or use a smaller model.",
        )
