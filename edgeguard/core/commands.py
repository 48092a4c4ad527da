"""The commands that act on the line. Each gives a sentence and data, or a refusal. Pure."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timezone
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from edgeguard.core.cameras.camera_set import Pause
from edgeguard.core.equipment import Equipment
from edgeguard.core.pictures import Pictures
from edgeguard.core.pipeline import Pipeline
from edgeguard.core.products import Products
from edgeguard.core.revisions.controller import Revisions
from edgeguard.core.revisions.shadow import sentence_of
from edgeguard.errors import UserError
from edgeguard.messages.commands import Command
from edgeguard.pinning.history import Entry
from edgeguard.text.sentences import because, say

if TYPE_CHECKING:
    from edgeguard.core.quality.control import Quality
    from edgeguard.core.station.station import Station
    from edgeguard.messages.parts import Part

Answer = tuple[str, dict[str, Any]]

_DEFAULT_FOR_S = 3600.0
_SHADOW_RECORDS = 10


class Sender(NamedTuple):
    via: Literal["mqtt", "ctl"]
    who: str


class _Request(NamedTuple):
    command: Command
    sender: Sender
    station: "Station | None"
    # For an answer that comes later.
    reply: Callable[[Answer | UserError], None]


def camera_named(equipment: Equipment, name: str | None) -> str:
    """The first, if a command names none."""
    names = list(equipment.revision.config.cameras)
    if (name := name or names[0]) not in names:
        raise UserError(say("replies.no_camera", names=", ".join(names)))
    return name


def _quality(request: _Request) -> "Quality":
    if request.station is None:
        raise UserError(say("replies.no_station"))
    return request.station.quality


class Commands:
    def __init__(
        self,
        equipment: Equipment,
        revisions: Revisions,
        products: Products,
        pictures: Pictures,
        save: Callable[[], None],
    ) -> None:
        """`save` stores the baselines and what operators have declared."""
        self._equipment, self._effects, self._save = equipment, equipment.effects, save
        self._revisions, self._products, self._pictures = revisions, products, pictures

    def carry_out(
        self,
        command: Command,
        sender: Sender,
        station: "Station | None",
        reply: Callable[[Answer | UserError], None],
    ) -> None:
        action: Callable[[_Request], Answer | None] = getattr(self, f"_{command.action}")
        try:
            if answer := action(_Request(command, sender, station, reply)):
                reply(answer)
        except UserError as error:
            reply(error)

    def _pipelines(self, command: Command) -> list[Pipeline]:
        """That of the camera which the command names, or else all."""
        equipment = self._equipment
        return (
            [equipment.pipeline_of(camera_named(equipment, command.camera))]
            if command.camera
            else equipment.pipelines
        )

    def _require_steady(self, pipelines: list[Pipeline]) -> None:
        if self._revisions.change or any(not each.active or each.playbook.is_replacing for each in pipelines):
            raise UserError(say("replies.replacing"))

    def _restart_worker(self, request: _Request) -> Answer:
        self._require_steady(pipelines := self._pipelines(request.command))
        names = ", ".join(each.active.name for each in pipelines if each.active)
        for pipeline in pipelines:
            pipeline.carry_out(pipeline.playbook.restart_worker(say("replies.asked", who=request.sender.who)))
        return say("replies.restarting", model=names), {}

    def _hold_model(self, request: _Request) -> Answer:
        command = request.command
        places = {
            model.name: (pipeline, rung)
            for pipeline in self._equipment.pipelines
            for rung, model in enumerate(pipeline.plan.models)
        }
        if command.model is None or command.model not in places:
            raise UserError(say("replies.no_model", names=", ".join(places)))
        (pipeline, rung), for_s = places[command.model], command.for_s or _DEFAULT_FOR_S
        if pipeline.playbook.is_barred(rung):
            raise UserError(say("workers.barred", model=command.model))
        self._require_steady([pipeline])
        why = say("replies.asked", who=request.sender.who)
        pipeline.carry_out(pipeline.playbook.hold(rung, self._effects.now_s + for_s, why))
        self._save()
        return say("replies.holding", model=command.model, for_s=for_s), {}

    def _release_model(self, request: _Request) -> Answer:
        held = [each for each in self._pipelines(request.command) if each.playbook.is_held]
        for pipeline in held:
            pipeline.playbook.release()
        self._save()
        return say("replies.released") if held else say("replies.not_held"), {}

    def _rollback(self, request: _Request) -> None:
        def ended(outcome: Entry | UserError | None) -> None:
            assert outcome is not None
            if isinstance(outcome, UserError):
                request.reply(outcome)
            else:
                request.reply((outcome.message, {"revision": outcome.to, "diff": outcome.diff}))

        # Only someone at the device may go back to another product's settings.
        command, (via, who) = request.command, request.sender
        self._revisions.roll_back(who, ended, any_product=via == "ctl", to=command.to, from_=command.from_)

    def _shadow(self, request: _Request) -> Answer:
        shadow = self._revisions.shadow
        if request.command.stop:
            shadow.end("stopped")
        if shadow.summary is None:
            raise UserError(say("shadow.none"))
        summary = shadow.summary.model_dump()
        if request.sender.via == "mqtt":  # A broker takes only so much.
            summary["records"] = summary["records"][-_SHADOW_RECORDS:]
        return sentence_of(shadow.summary), summary

    def _select_product(self, request: _Request) -> Answer:
        name = request.command.product or ""
        if not self._products.select(name, request.sender.who):
            return say("products.in_use", product=name), {}
        return say("products.changing", product=name), {}

    def _trigger(self, request: _Request) -> Answer | None:
        def judged(record: "Part") -> None:
            data = record.model_dump(include={"part_id", "verdict", "reason", "labels"}) | {
                "record": record.id
            }
            why = {"because": because(record.reason)} if record.reason else {}
            request.reply((say(f"station.verdict_{record.verdict}", **why), data))

        if request.station is None:
            raise UserError(say("replies.no_station"))
        part_id, sent = request.command.part_id, request.command.ts
        sent_unix_s = None if sent is None else sent.replace(tzinfo=sent.tzinfo or timezone.utc).timestamp()
        refusal = request.station.trigger(part_id, sent_unix_s)
        if request.command.wait:
            request.station.when_judged(judged)
            return None
        if refusal is None:
            return say("station.triggered"), {"part_id": part_id}
        return say("station.triggered_not_ready", because=because(refusal)), {"part_id": part_id}

    def _set_lot(self, request: _Request) -> Answer:
        return _quality(request).set_lot(request.command.lot or ""), {}

    def _challenge(self, request: _Request) -> Answer:
        return _quality(request).arm(request.command.name or "", request.sender.who), {}

    def _reset_alarms(self, request: _Request) -> Answer:
        return _quality(request).reset(request.sender.who, relearn=bool(request.command.relearn)), {}

    def _snapshot(self, request: _Request) -> None:
        def shown(picture: dict[str, Any] | UserError) -> None:
            if isinstance(picture, UserError):
                request.reply(picture)
            else:
                request.reply((say("replies.snapshot", seq=picture["seq"], camera=camera), picture))

        self._pictures.snapshot(camera := camera_named(self._equipment, request.command.camera), shown)

    def _picture(self, request: _Request) -> None:
        """A camera's own picture. A part's is found through its record."""

        def shown(picture: dict[str, Any] | UserError) -> None:
            found = say("pictures.reference" if kind == "reference" else "pictures.drift", camera=camera)
            request.reply(picture if isinstance(picture, UserError) else (found, picture))

        camera, kind = camera_named(self._equipment, request.command.camera), request.command.kind
        assert kind is not None
        if kind == "live":
            self._snapshot(request)
        elif kind == "shadow":
            self._shadow_picture(request)
        else:
            self._pictures.of_camera(camera, kind, shown)

    def _shadow_picture(self, request: _Request) -> None:
        def shown(picture: dict[str, Any] | UserError) -> None:
            if isinstance(picture, UserError):
                request.reply(picture)
            elif not picture:
                request.reply(UserError(say("station.no_picture")))
            else:
                facts = {"camera": frame.camera, "seq": frame.seq, "taken_ts": record.ts}
                request.reply((say("station.picture", camera=frame.camera), picture | facts))

        command, summary = request.command, self._revisions.shadow.summary
        for record in summary.records if summary else ():
            for frame in record.frames if record.id == command.record else ():
                if frame.picture and command.camera in (None, frame.camera):
                    self._pictures.stored(self._equipment.revision.config.state_dir / frame.picture, shown)
                    return
        raise UserError(say("station.no_picture"))

    def _reset_baseline(self, request: _Request) -> Answer:
        for pipeline in self._pipelines(request.command):
            pipeline.playbook.reset_baselines(self._effects.now_s)
        self._save()
        return say("replies.baseline_reset"), {}

    def _line_stopped(self, _: _Request) -> Answer:
        self._declare(replace(self._equipment.cameras.pause, is_stopped=True))
        return say("replies.line_stopped"), {}

    def _line_running(self, _: _Request) -> Answer:
        self._declare(replace(self._equipment.cameras.pause, is_stopped=False))
        return say("replies.line_running"), {}

    def _maintenance(self, request: _Request) -> Answer:
        for_s = request.command.for_s or _DEFAULT_FOR_S
        self._declare(replace(self._equipment.cameras.pause, maintenance_until_s=self._effects.now_s + for_s))
        return say("replies.maintenance", for_s=for_s), {}

    def _end_maintenance(self, _: _Request) -> Answer:
        if self._effects.now_s >= (pause := self._equipment.cameras.pause).maintenance_until_s:
            return say("replies.not_in_maintenance"), {}
        self._declare(Pause(pause.is_stopped))
        return say("replies.maintenance_ended"), {}

    def _declare(self, pause: Pause) -> None:
        self._equipment.cameras.declare(pause)
        self._save()
