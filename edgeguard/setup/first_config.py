"""Makes a first config from cameras and models, by trying them."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomlkit

from edgeguard.capture.probe import probe
from edgeguard.config.camera import is_path_source
from edgeguard.config.loading import ConfigFile, load_config
from edgeguard.config.required import require_safe_keys
from edgeguard.config.schema import Config
from edgeguard.core.revisions.model_loads import LoadResults
from edgeguard.errors import UserError
from edgeguard.pinning.lock import lock_path
from edgeguard.pinning.revision import Contents, Revision, hash_models
from edgeguard.samples.inspector import every_inspector
from edgeguard.samples.runner import Runner
from edgeguard.samples.scoring import score
from edgeguard.service.revisions.preflight import check
from edgeguard.setup import ladder
from edgeguard.setup.cameras import PROBE_WITHIN_S, check_restoring, describe
from edgeguard.setup.choosing_input import Input, InputTrial, choose_input
from edgeguard.setup.draft import Section, config_text, latency_limit_ms, memory_limits
from edgeguard.setup.shrinking import check_shrinking
from edgeguard.store.atomic import write_atomically
from edgeguard.telemetry.process import available_memory_bytes
from edgeguard.text.redaction import secret_spans
from edgeguard.text.units import format_duration, format_size

# Lets the draft be validated before the camera has been asked.
_STAND_IN_SIZE = (1280, 720)
# What to give in place of a key that a refusal names.
_FLAGS = {
    ".good_labels:": "--good-labels",
    ".labels:": "--labels",
    ".layout:": "--layout",
    ".input_size:": "--input-size",
    ".background:": "--background",
    ".score_threshold:": "--score-threshold",
    ".preprocess:": "--input, or --samples to have the usual inputs tried",
    ".trigger_window:": "--trigger-window, such as --trigger-window=-20ms,80ms",
    "needs station.deadline": "--deadline",
    "allow_from = ": "--plc-address",
}
_HEADING = (
    "Written by `edgeguard init`. Paths are relative to this file.\n"
    "The limits are from a short trial on a blank frame. Check them with `edgeguard report` after a shift."
)


@dataclass(frozen=True)
class InitOptions:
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
    samples: Mapping[str, Path]  # by the camera's name
    bit_depth: int | None
    input: Input | None
    background: str | None
    score_threshold: float | None
    parts_by: str | None
    deadline: str | None
    trigger_window: Sequence[str] | None
    plc: str | None
    plc_address: str | None


def write_first_config(path: Path, options: InitOptions, tell: Callable[[str], None]) -> None:
    options, secrets = _with_variables(options)
    os.environ.update(secrets)  # The trial reads the config as it will be written.

    width, height = options.size or _STAND_IN_SIZE
    modes = {name: {"width": width, "height": height, "fps": options.fps} for name in options.sources}
    # The region and the tiles can be checked only once the camera's size is known.
    draft = _read(path, _sections(path, replace(options, region=None, tile=None), modes))
    for name, mode in modes.items():
        mode |= _probe(draft.config, name, options, tell)
    sections = _sections(path, options, modes)
    file = _read(path, sections)
    try:
        require_safe_keys(file)
    except UserError as error:
        raise _refusal(path, str(error).splitlines()) from None
    wait = " A first TensorRT build takes about ten minutes." if _may_use_tensorrt(options.provider) else ""
    tell(f"Loading and timing each model.{wait}")
    findings = _load_models(file)
    if options.samples and (trials := _choose_inputs(file, findings, tell)):
        sections = _sections(path, options, modes, trials)
        file = _read(path, sections)
        findings = _load_models(file)
    if findings.problems:
        raise _refusal(path, findings.problems)
    timings = ladder.timings_in(findings)
    _tell_figures(file, tell)
    sections += _limit_sections(file.config, timings)
    config = _read(path, sections).config
    try:
        write_atomically(path, config_text(_HEADING, sections))
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}") from None

    _tell_findings(config, timings, tell)
    tell(f"Wrote {path}.")
    for name in secrets:
        tell(f"It holds ${{{name}}} in place of the password: set {name} wherever edgeguard runs.")
    if os.path.lexists(lock_path(path)):
        tell(f"{lock_path(path)} is from the earlier config: run `edgeguard pin` again.")


def _tell_findings(config: Config, timings: Mapping[str, ladder.Timing], tell: Callable[[str], None]) -> None:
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


def _may_use_tensorrt(provider: str | None) -> bool:
    """It looks for the provider's library, since importing onnxruntime here would cost time and memory."""
    package = find_spec("onnxruntime")
    if provider in ("cpu", "cuda") or package is None or package.origin is None:
        return False
    return any(Path(package.origin).parent.glob("capi/*providers_tensorrt*"))


def _with_variables(options: InitOptions) -> tuple[InitOptions, dict[str, str]]:
    """The options with a variable in place of each password, and the variables' values."""
    mqtt_url, secrets = _without_secrets(options.mqtt_url or "", "MQTT_PASSWORD")
    sources = {}
    for number, (name, source) in enumerate(options.sources.items(), 1):
        variable = "CAMERA_PASSWORD" if len(options.sources) == 1 else f"CAMERA{number}_PASSWORD"
        sources[name], found = _without_secrets(source, variable)
        secrets |= found
    return replace(options, sources=sources, mqtt_url=mqtt_url), secrets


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
    causes = [re.sub(rf"^{re.escape(str(path))}(, line \d+)?: ", "", problem) for problem in problems]
    flags = [flag for words, flag in _FLAGS.items() if any(words in each for each in causes)]
    advice = f" Give {' and '.join(flags)}." if flags else ""
    return UserError("\n".join([*causes, f"Nothing was written.{advice}"]))


def _probe(config: Config, name: str, options: InitOptions, tell: Callable[[str], None]) -> dict[str, Any]:
    request = config.cameras[name].request(name)
    if options.size is None:
        request = replace(request, width=0, height=0)
    try:
        found = probe(request, PROBE_WITHIN_S)
    except UserError as error:
        if "`bit_depth" in str(error):
            raise UserError(f"{error}.\nNothing was written. Give --bit-depth.") from None
        if options.size is None:
            raise UserError(f"{error}. To write the config without it, give --size.") from None
        tell(f"No picture arrived, so the size was not checked: {error}.")
        return {}
    who = "The camera" if len(options.sources) == 1 else f"Camera {name}"
    tell(f"{who} gives {describe(found)}.")
    if options.size not in (None, (found["width"], found["height"])):
        tell("The config will have the size that you asked for. Set the camera to that size.")
    fps = options.fps or (None if options.triggered else found.get("fps"))
    size = {} if options.size else {"width": found["width"], "height": found["height"]}
    return {**size, "fps": int(fps) if fps and fps % 1 == 0 else fps}


def _revision(file: ConfigFile) -> Revision:
    return Revision(file, None, Contents((), None, hash_models(file)))


def _load_models(file: ConfigFile) -> LoadResults:
    return asyncio.run(check(_revision(file), timed=True))


def _choose_inputs(
    file: ConfigFile, findings: LoadResults, tell: Callable[[str], None]
) -> dict[int, InputTrial]:
    """For each model that was refused for its input, by its place."""
    places = [
        place
        for place, model in enumerate(file.config.models)
        if model.preprocess is None
        and any(each.startswith(file.model_problem(place, "preprocess", "")) for each in findings.problems)
    ]
    try:
        return {place: choose_input(_revision(file), place, tell) for place in places}
    except UserError as error:
        raise _refusal(file.path, str(error).splitlines()) from None


def _tell_figures(file: ConfigFile, tell: Callable[[str], None]) -> None:
    try:
        for inspector in every_inspector(_revision(file)):
            if samples := inspector.samples():
                found = score(samples, Runner().own_outcomes(inspector, samples))
                tell(f"Model {inspector.spec.name} on camera {inspector.camera}: {found}.")
    except UserError as error:
        raise _refusal(file.path, str(error).splitlines()) from None


def _camera_section(path: Path, name: str, options: InitOptions, mode: Mapping[str, Any]) -> Section:
    given = options.sources[name]
    source = _from_config(path, Path(given)) if is_path_source(given) else given
    is_folder = is_path_source(given) and os.path.isdir(path.parent / source)  # noqa: PTH112 - Path's may raise
    return Section(
        f"[cameras.{tomlkit.key(name).as_string()}]",
        {
            "source": source,
            **mode,
            "loop": options.loop or None,
            "triggered": options.triggered or None,
            "subfolders": is_folder or None,
            "region": options.region,
            "bit_depth": options.bit_depth,
            "samples": _from_config(path, options.samples[name]) if name in options.samples else None,
            "trigger_window": options.trigger_window and list(options.trigger_window),
        },
        {
            "width": "every frame is checked against this size",
            "trigger_window": "when a part's frame comes, counted from its trigger",
        },
        'onvif_url = "http://CAMERA"  (lets edgeguard restore its settings)'
        if source.startswith("rtsp")
        else None,
    )


def _sections(
    path: Path,
    options: InitOptions,
    modes: Mapping[str, Mapping[str, Any]],
    trials: Mapping[int, InputTrial] = {},
) -> list[Section]:
    sections = [
        Section("[device]", {"id": options.device}, {"id": "this device's name in topics and messages"}),
        *(_camera_section(path, name, options, mode) for name, mode in modes.items()),
    ]
    stems = [model.stem for model in options.models]
    for rung, model in enumerate(options.models):
        chosen = trials[rung].input if rung in trials else options.input
        values = {
            "name": model.stem if stems.count(model.stem) == 1 else f"{model.stem}-{rung + 1}",
            "path": _from_config(path, model),
            "labels": options.labels and _from_config(path, options.labels),
            "layout": options.layout,
            "input_size": options.input_size and list(options.input_size),
            "good_labels": options.good_labels,
            "background": options.background,
            "score_threshold": options.score_threshold,
            "preprocess": chosen and chosen.table,
            "tile": options.tile,
        }
        comments = {} if rung else {"[[models]]": "best first, lightest last"}
        comments |= {"preprocess": str(trials[rung].score)} if rung in trials else {}
        sections.append(Section("[[models]]", values, comments))
    if options.parts_by:
        station = {"parts_by": options.parts_by, "deadline": options.deadline}
        sections.append(Section("[station]", station, {"deadline": "a later verdict is not a pass"}))
    if options.plc:
        allowed = options.plc_address and [options.plc_address]
        sections.append(Section("[plc]", {"modbus": options.plc, "allow_from": allowed}))
    if options.provider:
        sections.append(Section("[inference]", {"provider": options.provider}))
    if options.mqtt_url:
        sections.append(Section("[mqtt]", {"url": options.mqtt_url}))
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
