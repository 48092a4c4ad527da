"""Makes a first config from cameras and models, by trying them."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomlkit

from edgeguard.capture.probe import probe
from edgeguard.config.camera import is_path_source
from edgeguard.config.loading import ConfigFile, load_config
from edgeguard.config.schema import Config
from edgeguard.errors import UserError
from edgeguard.pinning.lock import lock_path
from edgeguard.pinning.revision import Contents, Revision
from edgeguard.redaction import secret_spans
from edgeguard.setup import ladder
from edgeguard.setup.cameras import PROBE_WITHIN_S, check_restoring, describe
from edgeguard.setup.draft import Section, config_text
from edgeguard.setup.limits import latency_limit_ms, memory_limits
from edgeguard.setup.shrinking import check_shrinking
from edgeguard.storage.atomic import write_atomically
from edgeguard.supervisor.revisions.preflight import check
from edgeguard.telemetry.process import available_memory_bytes
from edgeguard.units import format_duration, format_size

# Lets the draft be validated before the camera has been asked.
_STAND_IN_SIZE = (1280, 720)
_KEYS_WITH_FLAGS = ("good_labels", "labels", "layout", "input_size")
_HEADING = (
    "Written by `edgeguard init`. Paths are relative to this file.\n"
    "The limits are from a short trial on a blank frame. Check them with `edgeguard report` after a shift."
)


@dataclass(frozen=True)
class Wishes:
    device: str
    sources: Mapping[str, str]  # by the camera's name
    models: Sequence[Path]  # best first
    size: tuple[int, int] | None
    fps: float | None
    triggered: bool
    loop: bool
    labels: Path | None
    layout: str | None
    input_size: tuple[int, int] | None
    good_labels: Sequence[str] | None
    region: Sequence[int] | None
    tile: int | None
    provider: str | None
    mqtt_url: str | None


def write_first_config(path: Path, wishes: Wishes, tell: Callable[[str], None]) -> None:
    wishes, secrets = _with_variables(wishes)
    os.environ.update(secrets)  # The trial reads the config as it will be written.

    width, height = wishes.size or _STAND_IN_SIZE
    modes = {name: {"width": width, "height": height, "fps": wishes.fps} for name in wishes.sources}
    # The region and the tiles can be checked only once the camera's size is known.
    draft = _read(path, _sections(path, replace(wishes, region=None, tile=None), modes))
    for name, mode in modes.items():
        mode |= _probe(draft.config, name, wishes, tell)
    sections = _sections(path, wishes, modes)
    file = _read(path, sections)
    wait = " A first TensorRT build takes about ten minutes." if _may_use_tensorrt(wishes.provider) else ""
    tell(f"Loading and timing each model.{wait}")
    timings = _time_models(file)
    sections += _limit_sections(file.config, timings)
    config = _read(path, sections).config
    try:
        write_atomically(path, config_text(_HEADING, sections))
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}") from None

    for model in config.models:
        info = timings[model.name].info
        for note in info.notes:
            tell(note)
        for name, camera in config.cameras.items():
            for finding in check_shrinking(name, camera, model, info):
                tell(f"{finding.message} {finding.fix}")
    for finding in (
        *ladder.check_ladder(config, timings),
        *ladder.check_room(config, timings, available_memory_bytes()),
        *(each for name, camera in config.cameras.items() for each in check_restoring(name, camera)),
    ):
        tell(f"{finding.message} {finding.fix or ''}".strip())
    tell(f"Wrote {path}.")
    for name in secrets:
        tell(f"It holds ${{{name}}} in place of the password: set {name} wherever edgeguard runs.")
    if os.path.lexists(lock_path(path)):
        tell(f"{lock_path(path)} is from the earlier config: run `edgeguard pin` again.")


def _may_use_tensorrt(provider: str | None) -> bool:
    """It looks for the provider's library, since importing onnxruntime here would cost time and memory."""
    package = find_spec("onnxruntime")
    if provider in ("cpu", "cuda") or package is None or package.origin is None:
        return False
    return any(Path(package.origin).parent.glob("capi/*providers_tensorrt*"))


def _with_variables(wishes: Wishes) -> tuple[Wishes, dict[str, str]]:
    """The wishes with a variable in place of each password, and the variables' values."""
    mqtt_url, secrets = _without_secrets(wishes.mqtt_url or "", "MQTT_PASSWORD")
    sources = {}
    for number, (name, source) in enumerate(wishes.sources.items(), 1):
        variable = "CAMERA_PASSWORD" if len(wishes.sources) == 1 else f"CAMERA{number}_PASSWORD"
        sources[name], found = _without_secrets(source, variable)
        secrets |= found
    return replace(wishes, sources=sources, mqtt_url=mqtt_url), secrets


def _without_secrets(text: str, variable: str) -> tuple[str, dict[str, str]]:
    secrets = {}
    for number, (start, end) in reversed(list(enumerate(secret_spans(text), 1))):
        name = variable if number == 1 else f"{variable}_{number}"
        secrets[name], text = text[start:end], f"{text[:start]}${{{name}}}{text[end:]}"
    return text, secrets


def _read(path: Path, sections: Sequence[Section]) -> ConfigFile:
    try:
        return load_config(path, read=lambda _: config_text(_HEADING, sections))
    except UserError as error:
        raise _refusal(path, str(error).splitlines()) from None


def _refusal(path: Path, problems: Sequence[str]) -> UserError:
    """It leaves out the file and the line, since nothing was written."""
    causes = [problem.removeprefix(str(path)).partition(": ")[2] for problem in problems]
    flags = [
        f"--{key.replace('_', '-')}" for key in _KEYS_WITH_FLAGS if any(f".{key}:" in each for each in causes)
    ]
    advice = f" Give {' and '.join(flags)}." if flags else ""
    return UserError("\n".join([*causes, f"Nothing was written.{advice}"]))


def _probe(config: Config, name: str, wishes: Wishes, tell: Callable[[str], None]) -> dict[str, Any]:
    request = config.cameras[name].request(name)
    if wishes.size is None:
        request = replace(request, width=0, height=0)
    try:
        found = probe(request, PROBE_WITHIN_S)
    except UserError as error:
        if wishes.size is None:
            raise UserError(f"{error}. To write the config without it, give --size.") from None
        tell(f"No picture arrived, so the size was not checked: {error}.")
        return {}
    who = "The camera" if len(wishes.sources) == 1 else f"Camera {name}"
    tell(f"{who} gives {describe(found)}.")
    if wishes.size not in (None, (found["width"], found["height"])):
        tell("The config will have the size that you asked for. Set the camera to that size.")
    fps = wishes.fps or (None if wishes.triggered else found.get("fps"))
    size = {} if wishes.size else {"width": found["width"], "height": found["height"]}
    return {**size, "fps": int(fps) if fps and fps % 1 == 0 else fps}


def _time_models(file: ConfigFile) -> dict[str, ladder.Timing]:
    findings = asyncio.run(check(Revision(file, None, Contents((), None, {})), timed=True))
    if findings.problems:
        raise _refusal(file.path, findings.problems)
    return ladder.timings_in(findings)


def _camera_section(path: Path, name: str, wishes: Wishes, mode: Mapping[str, Any]) -> Section:
    given = wishes.sources[name]
    source = _from_config(path, Path(given)) if is_path_source(given) else given
    is_folder = is_path_source(given) and os.path.isdir(path.parent / source)  # noqa: PTH112 - Path's may raise
    return Section(
        f"[cameras.{tomlkit.key(name).as_string()}]",
        {
            "source": source,
            **mode,
            "loop": wishes.loop or None,
            "triggered": wishes.triggered or None,
            "subfolders": is_folder or None,
            "region": wishes.region,
            "on_bad_picture": "reject",
        },
        {
            "width": "every frame is checked against this size",
            "on_bad_picture": "after `edgeguard pin`, a blurred or dark frame cannot pass",
        },
        'onvif_url = "http://CAMERA"  (lets edgeguard restore its settings)'
        if source.startswith("rtsp")
        else None,
    )


def _sections(path: Path, wishes: Wishes, modes: Mapping[str, Mapping[str, Any]]) -> list[Section]:
    sections = [
        Section("[device]", {"id": wishes.device}, {"id": "this device's name in topics and messages"}),
        *(_camera_section(path, name, wishes, mode) for name, mode in modes.items()),
    ]
    stems = [model.stem for model in wishes.models]
    for rung, model in enumerate(wishes.models):
        values = {
            "name": model.stem if stems.count(model.stem) == 1 else f"{model.stem}-{rung + 1}",
            "path": _from_config(path, model),
            "labels": wishes.labels and _from_config(path, wishes.labels),
            "layout": wishes.layout,
            "input_size": wishes.input_size and list(wishes.input_size),
            "good_labels": wishes.good_labels,
            "tile": wishes.tile,
        }
        sections.append(
            Section("[[models]]", values, {} if rung else {"[[models]]": "best first, lightest last"})
        )
    if wishes.provider:
        sections.append(Section("[inference]", {"provider": wishes.provider}))
    if wishes.mqtt_url:
        sections.append(Section("[mqtt]", {"url": wishes.mqtt_url}))
    return sections


def _limit_sections(config: Config, timings: Mapping[str, ladder.Timing]) -> list[Section]:
    best, largest_bytes = (
        timings[config.models[0].name],
        max(each.footprint_bytes for each in timings.values()),
    )
    memory = memory_limits(largest_bytes, available_memory_bytes(), config.inference.handover_margin_bytes)
    fps = sum(camera.fps or 0 for camera in config.cameras.values())  # One worker serves them all.
    return [
        Section(
            "[playbook.latency]",
            {"p95_above": f"{latency_limit_ms(best.p95_ms, fps)}ms", "for": "3m"},
            {
                "p95_above": f"the best model's P95 was {format_duration(best.p95_ms / 1000)}",
                "for": "then the next lighter model takes over",
            },
        ),
        Section(
            "[playbook.overload]",
            {"missed_above": 0.01, "for": "10s"},
            {"missed_above": "if this share of frames is missed, a lighter model takes over too"},
        ),
        Section(
            "[playbook.memory]",
            {"restart_above": f"{memory.restart_above_mb}MB", "alert_above": f"{memory.alert_above_mb}MB"},
            {"restart_above": f"a fresh worker took {format_size(largest_bytes)}"},
        ),
    ]


def _from_config(config_path: Path, given: Path) -> str:
    """Relative if it lies in the config's folder, so that the folder can move. Links stay links."""
    folder = config_path.absolute().parent
    whole = Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 - Path's raises on an unknown user
    return os.fspath(whole.relative_to(folder) if whole.is_relative_to(folder) else whole)
