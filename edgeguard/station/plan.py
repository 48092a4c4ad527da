"""What the config says about parts, in the form that the station works with. Pure."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from edgeguard.config.schema import Config
from edgeguard.reporting.results import RunIdentity

# Without a deadline, a part waits this long for a frame that has not come.
WAIT_FOR_A_FRAME_S = 10.0
_TOGETHER_WITHIN_S = 0.025


@dataclass(frozen=True)
class StationPlan:
    """A part keeps the plan that was in force when it began."""

    run: RunIdentity
    parts_by: Literal["name", "trigger", "frame"]
    # Each camera that sees a part, with its trigger window.
    windows_s: Mapping[str, tuple[float, float]]
    deadline_s: float | None = None
    # None: each frame is a part.
    together_within_s: float | None = None
    id_pattern: re.Pattern[str] | None = None

    @property
    def wait_s(self) -> float:
        """How long a part waits for its frames."""
        return self.deadline_s or max(WAIT_FOR_A_FRAME_S, *(to_s for _, to_s in self.windows_s.values()))

    def is_too_late(self, camera: str, after_s: float, delay_s: float) -> bool:
        """Whether a frame that came `after_s` after a part began may show an earlier part."""
        if self.parts_by == "trigger":
            return after_s - delay_s < self.windows_s[camera][0]
        # A lone camera's frame is a part whenever it comes, but a PLC finds that part by its age.
        is_timed = self.together_within_s is not None or self.deadline_s is not None
        return (
            self.parts_by == "frame" and is_timed and delay_s > (self.together_within_s or _TOGETHER_WITHIN_S)
        )

    def id_in(self, name: str | None) -> str | None:
        if name is None:
            return None
        if self.id_pattern is None:
            return posixpath.splitext(name)[0] or None
        # A pattern such as ^(SN\d+) is meant for the file, also when that lies in a subfolder.
        match = self.id_pattern.search(name) or self.id_pattern.search(posixpath.basename(name))
        return (match and match[1]) or None


def plan_of(config: Config, run: RunIdentity) -> StationPlan:
    station = config.station
    assert station is not None
    whole_wait_s = (0.0, station.deadline_s or WAIT_FOR_A_FRAME_S)
    cameras = station.cameras or list(config.cameras)
    return StationPlan(
        run,
        station.parts_by,
        {name: config.cameras[name].trigger_window_s or whole_wait_s for name in cameras},
        station.deadline_s,
        station.together_within_s or (_TOGETHER_WITHIN_S if len(cameras) > 1 else None),
        None if station.part_id is None else re.compile(station.part_id),
    )
