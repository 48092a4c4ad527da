"""Runs every check in turn. One that breaks is a finding, and the next runs all the same."""

import asyncio
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from edgeguard.camera import CameraRequest
from edgeguard.capture.pins import tidy
from edgeguard.config.camera import is_device_source
from edgeguard.config.loading import load_config
from edgeguard.config.required import require_safe_keys
from edgeguard.config.schema import Config
from edgeguard.errors import NoAnswerError, NotRunningError, UserError
from edgeguard.pinning.enforcing import Enforcer
from edgeguard.pinning.lock import device_runtime, lock_path, reference_in
from edgeguard.pinning.revision import Revision, read_revision, weights_key
from edgeguard.readings import Reading
from edgeguard.samples.runner import Runner
from edgeguard.service.revisions.preflight import check
from edgeguard.setup import cameras, device, ladder, libraries
from edgeguard.setup.broker import check_broker
from edgeguard.setup.finding import Finding, fail, ok, warning
from edgeguard.setup.offsets import check_offsets
from edgeguard.setup.picture_check import check_pictures_of
from edgeguard.setup.plc import check_plc
from edgeguard.setup.samples import check_samples
from edgeguard.setup.shrinking import check_shrinking
from edgeguard.telemetry.process import available_memory_bytes, with_worker
from edgeguard.text.units import format_size

Check = Callable[[], Iterator[Finding]]
# Sends a request to the running service.
Ask = Callable[[str], dict[str, Any]]


class RunningService(NamedTuple):
    status: Mapping[str, Any]
    camera_settings: Mapping[str, Any]

    @property
    def workers_bytes(self) -> list[int]:
        """For each pipeline. The metrics describe only the first, so the others are read here."""
        metrics = self.status.get("metrics") or {}
        pids = filter(None, (each["worker_pid"] for each in self.status.get("pipelines", [])[1:]))
        others = [with_worker(Reading(), pid, ring_bytes=sys.maxsize).rss_bytes or 0 for pid in pids]
        return [sum(metrics.get(key) or 0 for key in ("rss_bytes", "gpu_memory_bytes")), *others]


class Doctor:
    def __init__(self, path: Path, ask: Ask) -> None:
        self._path, self._ask = path, ask
        self._service: RunningService | None = None
        # A service that does not answer may still hold the cameras and the GPU.
        self._is_silent = False
        self.is_config_broken = False
        self.revision: Revision | None = None
        self.telemetry: device.Telemetry | None = None
        # For the hardware report, by `weights_key`.
        self.timings: dict[str, ladder.Timing] = {}
        # The same, by name: the live cameras that are free to be opened.
        self.idle_cameras: dict[str, CameraRequest] = {}
        self._product_timings: dict[str, ladder.Timing] = {}
        self._tried_cameras: list[object] = []

    def examine(self) -> Iterator[tuple[str, Finding]]:
        """Each finding, as it is made, with the name of its check."""
        for name, run in self._checks():
            try:
                for finding in run():
                    yield name, finding
            except Exception as error:
                yield (
                    name,
                    fail(f"This check broke: {error!r}", "Report this, with the file from --hardware."),
                )

    def _checks(self) -> Iterator[tuple[str, Check]]:
        yield "config", self._read_config
        revision = self.revision
        config = revision.config if revision else None
        yield "provider", partial(libraries.check_provider, config)
        yield "opencv", partial(libraries.check_opencv, config)
        yield "telemetry", partial(self._read_telemetry, config)
        yield "clock", device.check_clock
        if revision is None:
            return
        yield "disk", partial(device.check_disk, revision.config)
        config = revision.config
        yield "broker", partial(check_broker, config.mqtt, config.device.id, config.state_dir)
        yield "service", self._find_service
        yield "plc", partial(self._check_plc, config)
        yield "triggers", partial(self._check_triggers, revision)
        for product in revision.every_product():
            for name, check_one in self._checks_of(product):
                yield name, partial(_naming, product.file.product, check_one)

    def _checks_of(self, product: Revision) -> Iterator[tuple[str, Check]]:
        for name, camera in product.config.cameras.items():
            yield "camera", partial(self._try_camera, product, name)
            yield "camera", partial(cameras.check_restoring, name, camera)
            yield "camera", partial(cameras.check_socket_buffer, name, camera)
            reference, sees_parts = reference_in(product.camera_pins(name)), product.config.sees_parts(name)
            yield "picture", partial(check_pictures_of, name, camera, reference, sees_parts=sees_parts)
        yield "models", partial(self._try_models, product)
        yield "samples", partial(self._try_samples, product)
        yield "handover", partial(self._check_room, product.config)
        yield "pins", partial(self._check_pins, product)

    def _read_config(self) -> Iterator[Finding]:
        self.is_config_broken = True
        try:
            self.revision = read_revision(self._path, needs_secrets=False, with_lock=False)
            self.revision = read_revision(self._path, needs_secrets=False)
        except UserError as error:
            fix = "Correct it. Checks that depend on it are left out."
            yield from (fail(line, fix) for line in str(error).splitlines())
            return
        try:
            require_safe_keys(self.revision.file)
            self.is_config_broken = False
        except UserError as error:
            yield from (fail(line, "Until then, this config is not run.") for line in str(error).splitlines())
        try:
            load_config(self._path)
        except UserError as error:  # a secret, which the service may have although this shell does not
            fix = "Set it here. With sudo, the doctor reads the installed service's secrets."
            yield from (warning(line, fix) for line in str(error).splitlines())
        else:
            yield ok(f"{self._path} can be read.")

    def _read_telemetry(self, config: Config | None) -> Iterator[Finding]:
        source = config.telemetry.source if config else "auto"
        self.telemetry = device.read_telemetry(source)
        yield from device.check_telemetry(source, self.telemetry)

    def _find_service(self) -> Iterator[Finding]:
        self._is_silent = True
        try:
            self._service = RunningService(self._ask("status"), self._ask("cameras"))
        except NoAnswerError as error:
            fix = "Run the doctor with sudo. If the service still does not answer, restart it."
            yield fail(f"Cameras and models are left alone, since {error}.", fix)
            return
        except NotRunningError:
            yield ok("The service is not running.")
        else:
            status = self._service.status
            message = f"The service is {status['state']}. {status['message']}"
            if status["state"] in ("healthy", "idle", "starting"):
                yield ok(message)
            else:
                level = warning if status["state"] == "degraded" else fail
                yield level(message, "`edgeguard events` shows what led to it.")
        self._is_silent = False

    def _check_plc(self, config: Config) -> Iterator[Finding]:
        if not self._is_silent:
            yield from check_plc(config, self._service.status if self._service else None)

    def _check_triggers(self, revision: Revision) -> Iterator[Finding]:
        product = self._service.status["product"] if self._service else ""
        in_use = revision.for_product(product) if product in revision.file.products else revision
        if not self._is_silent:
            yield from check_offsets(in_use.config, self._ask("offsets") if self._service else None)

    def _try_camera(self, revision: Revision, name: str) -> Iterator[Finding]:
        camera, product = revision.config.cameras[name], revision.file.product
        locked = revision.camera_pins(name) or {}
        # Products often share a camera, and the service can speak only for the product in use.
        mode = (camera.request(name), tidy(locked))
        is_out_of_use = self._service is not None and product not in (None, self._service.status["product"])
        if self._is_silent or is_out_of_use or mode in self._tried_cameras:
            return
        self._tried_cameras.append(mode)
        if self._service is None:
            is_live = camera.source.startswith(("rtsp", "gst:")) or is_device_source(camera.source)
            if is_live and not camera.triggered:
                self.idle_cameras.setdefault(name, camera.request(name))
            yield from cameras.check_idle_camera(name, camera, locked)
        elif (state := self._service.status["cameras"].get(name)) is None:
            # It may be one of the service's cameras, under a new name.
            yield warning(f"Camera {name} is not in the running revision.", "Run `edgeguard apply`.")
        else:
            settings = self._service.camera_settings.get(name)
            yield from cameras.check_running_camera(name, camera, locked, state, settings)

    def _try_models(self, revision: Revision) -> Iterator[Finding]:
        self._product_timings = {}
        if self._is_silent:
            return
        config, service = revision.config, self._service
        if service is not None and (why_not := _would_harm(config, service)):
            yield warning(
                f"The models were not tried: {why_not}.", "Run the doctor with the service stopped."
            )
            return
        findings = asyncio.run(check(revision, timed=True))
        timings = self._product_timings = ladder.timings_in(findings)
        self.timings |= {weights_key(revision.file, name): timing for name, timing in timings.items()}
        for problem in findings.problems:
            yield fail(problem, "Correct that file or setting.")
        yield from ladder.check_ladder(config, timings, is_shared=service is not None)
        for each in config.ladders:
            for model in (config.models[place] for place in each.models):
                if (ready := findings.ready.get(model.name)) is None:
                    continue
                for note in ready.info.notes:
                    yield warning(f"Model {model.name}: {note}", "Set that in its [[models]] table.")
                for name in each.cameras:
                    yield from check_shrinking(name, config.cameras[name], model, ready.info)

    def _try_samples(self, revision: Revision) -> Iterator[Finding]:
        runner = Runner(yields=self._service is not None, may_load=bool(self._product_timings))
        yield from check_samples(revision, runner)

    def _check_room(self, config: Config) -> Iterator[Finding]:
        running_bytes = sum(self._service.workers_bytes) if self._service else 0
        yield from ladder.check_room(config, self._product_timings, available_memory_bytes(), running_bytes)

    def _check_pins(self, revision: Revision) -> Iterator[Finding]:
        """Cameras' and models' own pins are in their checks."""
        lock, fix = revision.lock, "Run `edgeguard pin` while the line is good, and commit the lock file."
        if lock is None:
            yield warning(
                f"There is no usable {lock_path(self._path)}, so weights and controls are unpinned.", fix
            )
            return
        enforcer = Enforcer(lock)
        reports = enforcer.runtime_seen(device_runtime(self.telemetry.reading)) if self.telemetry else []
        for name, timing in self._product_timings.items():
            reports += enforcer.model_loaded(name, timing.info)
        for report in reports:
            level = fail if report.severity == "critical" else warning
            yield level(report.message, "Change it back, or check the results and run `edgeguard pin`.")
        if names := revision.unpinned:
            yield warning(f"The lock file leaves out {', '.join(names)}.", fix)
        elif not reports:
            yield ok("The lock file covers every camera and model, and no version that was seen differs.")


def _naming(product: str | None, run: Check) -> Iterator[Finding]:
    for finding in run():
        yield replace(finding, message=f"Product {product}: {finding.message}") if product else finding


def _would_harm(config: Config, service: RunningService) -> str | None:
    if service.status["state"] == "starting":
        return "the service is still loading its own"
    # Twice, since an Orin's GPU memory is in no figure that we can read.
    needed_bytes = 2 * max(service.workers_bytes) + config.inference.handover_margin_bytes
    available_bytes = available_memory_bytes()
    if available_bytes is not None and available_bytes < needed_bytes:
        return f"only {format_size(available_bytes)} is available beside the running service"
    return None
