"""Whether a camera is on its pins, and the events that say so. Pure."""

import math
from collections.abc import Mapping
from typing import Any

from edgeguard.capture.pins import RATE_TOLERANCE, Difference, pinnable, setting_differences, tidy
from edgeguard.config.camera import CameraConfig
from edgeguard.events import Report
from edgeguard.ipc.camera_messages import RateSeen
from edgeguard.redaction import redact

_WINDOWS_TO_DRIFT = 3
# Tighter than leaving the pin, so that a rate on the edge does not flap.
_BACK_WITHIN = 0.09
_MOST_DIFFERENCES_NAMED = 4


class Drift:
    def __init__(self, name: str, config: CameraConfig, locked: Mapping[str, Any] | None) -> None:
        self._name, self._config = name, config
        self.pins: dict[str, Any] = {}
        self.size: tuple[int, int] | None = None
        self.has_rate = not config.triggered
        self.differences: list[Difference] = []
        self._announced: list[Difference] = []
        self._settings: dict[str, Any] = {}
        self._rate: RateSeen | None = None
        self._wrong_fps: float | None = None
        self._wrong_windows = 0  # in a row: above 0 too fast, below 0 too slow
        self.set_locked(locked)

    def set_locked(self, locked: Mapping[str, Any] | None) -> None:
        config, old_fps = self._config, self.pins.get("fps")
        self.pins = tidy(locked or {}) | tidy(
            {"width": config.width, "height": config.height, "fps": config.fps}
        )
        if self.pins.get("fps") != old_fps:
            self._wrong_fps, self._wrong_windows = None, 0
        self._compare()

    def saw_size(self, size: tuple[int, int]) -> None:
        self.size = size
        self._compare()

    def saw_settings(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._compare()

    def saw_rate(self, rate: RateSeen) -> None:
        self._rate = rate
        if (pinned := self.pins.get("fps")) is None:
            return
        if rate.fps > pinned * (1 + RATE_TOLERANCE):
            self._wrong_windows = max(self._wrong_windows, 0) + 1
        elif rate.at_most_fps < pinned * (1 - RATE_TOLERANCE):
            self._wrong_windows = min(self._wrong_windows, 0) - 1
        else:
            self._wrong_windows = 0
        if abs(rate.fps / pinned - 1) <= _BACK_WITHIN:
            self._wrong_fps = None
        elif self._wrong_fps is None and abs(self._wrong_windows) >= _WINDOWS_TO_DRIFT:
            self._wrong_fps = float(f"{rate.fps:.2g}")
        self._compare()

    @property
    def message(self) -> str:
        if not self.differences:
            return f"Camera {self._name} is on its pins."
        clauses = [f"its {each}" for each in self.differences[:_MOST_DIFFERENCES_NAMED]]
        if more := len(self.differences) - len(clauses):
            clauses.append(f"{more} more differ")
        return redact(f"Camera {self._name} has drifted: {'; '.join(clauses)}.")

    @property
    def in_format_or_controls(self) -> bool:
        return bool(setting_differences(self.pins, self._settings))

    @property
    def has_news(self) -> bool:
        return self.differences != self._announced

    def announce(self, *, refuses_frames: bool) -> Report:
        self._announced = self.differences
        actual = {key: value for key, value in self._settings.items() if key in self.pins}
        if self.size is not None:
            actual |= {"width": self.size[0], "height": self.size[1]}
        actual["fps"] = self._wrong_fps or (round(self._rate.fps, 1) if self._rate else None)
        data = {"camera": self._name, "expected": {"fps": None, **self.pins}, "actual": actual}
        if not self.differences:
            return Report("camera_restored", "info", f"Camera {self._name} is back on its pins.", data)
        is_resized = self.size not in (None, (self._config.width, self._config.height))
        fate = "not inspected" if refuses_frames else "scaled to fit" if is_resized else "still inspected"
        message = f"{self.message.removesuffix('.')}; its frames are {fate}."
        return Report("camera_drift", "critical" if refuses_frames else "warning", message, data)

    def pinnable(self) -> dict[str, Any] | None:
        settings = dict(self._settings)
        claimed = (settings["width"], settings["height"]) if {"width", "height"} <= settings.keys() else None
        size = self.size or claimed
        if size is None or (self.has_rate and self._rate is None and not self._config.fps):
            return None
        if self._config.triggered:
            settings.pop("fps", None)
            return pinnable(settings, size, None, None)
        rate = self._rate
        measured_fps = rate.fps if rate is not None and rate.at_most_fps < math.inf else None
        return pinnable(settings, size, measured_fps, self.pins.get("fps"))

    def _compare(self) -> None:
        found, pinned_size = [], (self._config.width, self._config.height)
        if self.size is not None and self.size != pinned_size:
            found.append(Difference("size", "{}×{}".format(*pinned_size), "{}×{}".format(*self.size)))
        if self._wrong_fps is not None:
            found.append(Difference("rate", f"{self.pins['fps']:g}", f"{self._wrong_fps:g} frames a second"))
        self.differences = found + setting_differences(self.pins, self._settings)
