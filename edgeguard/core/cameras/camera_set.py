"""The line's cameras: where each one's frames go, and closing and opening them for a new revision. Pure."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from edgeguard.config.camera import JUDGED_LATER, CameraConfig
from edgeguard.core.cameras.camera import Camera
from edgeguard.core.cameras.journal import Journal
from edgeguard.core.effects import Effects
from edgeguard.core.frames.accounts import Accounts
from edgeguard.core.frames.flow import Stamp
from edgeguard.core.frames.meters import CameraMeter
from edgeguard.core.pipeline import Pipeline
from edgeguard.ipc.picture_check_messages import CheckPictures, ReferenceTaken
from edgeguard.ipc.ring import Ring

_DRAIN_MARGIN_S = 30.0
_LOOK_AGAIN_S = 0.01


@dataclass
class Pause:
    is_stopped: bool = False
    maintenance_until_s: float = 0.0

    def reason(self, now_s: float) -> Literal["line_stopped", "maintenance"] | None:
        if self.is_stopped:
            return "line_stopped"
        return "maintenance" if now_s < self.maintenance_until_s else None


class Route(NamedTuple):
    pipeline: Pipeline
    stamp: Stamp
    ring: Ring
    check: CheckPictures
    on_reference: Callable[[ReferenceTaken], bool]


def captures_alike(one: CameraConfig | None, other: CameraConfig) -> bool:
    # The request also shows whether `bit_depth` is stated, which its value alone does not.
    is_same_request = one is not None and one.request("") == other.request("")
    return is_same_request and all(
        getattr(one, key) == value for key, value in other if key.removesuffix("_s") not in JUDGED_LATER
    )


class CameraSet:
    def __init__(self, effects: Effects, accounts: Accounts, journal: Journal) -> None:
        self._effects, self._accounts, self._journal = effects, accounts, journal
        self.links: dict[str, Camera] = {}
        # A camera that is closing keeps its old route, because its last frames belong to the old revision.
        self.routes: dict[str, Route] = {}
        self.pause = Pause()
        # While this is set, no frame is judged.
        self.is_changing_product = False
        # An image that arrived before this time was made for another product.
        self.product_since_s = float("-inf")
        self._wanted: Mapping[str, Route] = {}
        self._closing: dict[str, float] = {}  # by camera: its deadline
        self._unopened: set[str] = set()

    def __iter__(self) -> Iterator[Camera]:
        """Those that the revision has, in its order."""
        return (self.links[name] for name in self._wanted)

    def picture_check_of(self, name: str) -> CheckPictures:
        """For the product in use. A camera that is closing still has the one of the product before."""
        return self._wanted[name].check if name in self._closing else self.links[name].picture_check.order

    def is_closing(self, name: str) -> bool:
        return name in self._closing

    def follow(self, wanted: Mapping[str, Route]) -> None:
        """Only a camera whose own settings or ring have changed is closed and opened again."""
        self._wanted = wanted
        for name, link in self.links.items():
            route = wanted.get(name)
            if name in self._closing:
                continue
            if route and route.ring == link.ring and captures_alike(link.config, route.stamp.camera):
                link.set_locked(route.pipeline.plan.revision.camera_pins(name))
                self._route(link, route)
            else:
                self._close(link)
        # A device is exclusive, so a camera that has only been renamed opens at its second try.
        for name in [name for name in wanted if name not in self.links]:
            self._add(name)

    def open_where(self, is_time: Callable[[Pipeline], bool]) -> None:
        """A camera stays closed until its frames have somewhere to go."""
        for name in sorted(self._unopened):
            if is_time(self.routes[name].pipeline):
                self._unopened.remove(name)
                self.links[name].open()

    def declare(self, pause: Pause) -> None:
        was, self.pause = self.pause, pause
        self._effects.changed()
        for link in self.links.values():
            link.line_is_stopped = pause.is_stopped
            if pause.maintenance_until_s != was.maintenance_until_s:
                link.pause_restoring(pause.maintenance_until_s)

    def tick(self, now_s: float) -> None:
        for name, link in self.links.items():
            link.tick(now_s)
            self._accounts.meters[name].tick(now_s, has_opened=link.is_up or link.lost is not None)

    def stop(self) -> None:
        self._closing.clear()
        self._unopened.clear()
        for link in self.links.values():
            link.stop()

    def _add(self, name: str) -> Camera:
        route, accounts = self._wanted[name], self._accounts
        accounts.ledger.add_camera(name, self._effects.now_s)
        accounts.meters[name] = CameraMeter()
        locked = route.pipeline.plan.revision.camera_pins(name)
        link = Camera(name, route.stamp.camera, route.ring, self._effects, accounts, self._journal, locked)
        link.line_is_stopped = self.pause.is_stopped
        link.pause_restoring(self.pause.maintenance_until_s)
        self.links[name] = link
        self._route(link, route)
        self._unopened.add(name)
        link.prepare()
        return link

    def _route(self, link: Camera, route: Route) -> None:
        config = route.pipeline.plan.config
        self.routes[link.name] = route
        link.check_pictures(route.check, route.on_reference)
        link.may_restore = config.playbook.mode == "act"
        self._accounts.meters[link.name].report_every(config.mqtt.metrics_every_s if config.mqtt else 0)

    def _close(self, link: Camera) -> None:
        limits = self.routes[link.name].pipeline.plan.config.inference
        within_s = limits.max_frame_age_s + 2 * limits.timeout_s + _DRAIN_MARGIN_S
        self._closing[link.name] = self._effects.now_s + within_s
        self._unopened.discard(link.name)
        link.stop()
        self._effects.call_later(_LOOK_AGAIN_S, lambda: self._finish_closing(link))

    def _finish_closing(self, old: Camera) -> None:
        name, accounts, now_s = old.name, self._accounts, self._effects.now_s
        if name not in self._closing:
            return
        is_through = old.has_exited and not old.queue.unreported and not old.queue.held_slots
        if is_overdue := now_s > self._closing[name]:
            accounts.flow.abandon([old.queue])
        if old.queue.unreported or not (is_through or is_overdue):
            self._effects.call_later(_LOOK_AGAIN_S, lambda: self._finish_closing(old))
            return
        old.went_blind("reopening")
        old.end_alarms()
        del self._closing[name]
        if name in self._wanted:
            self._add(name).take_over_from(old)
        else:
            del self.links[name], self.routes[name], accounts.meters[name]
            accounts.ledger.remove_camera(name, now_s)
        self._effects.changed()
