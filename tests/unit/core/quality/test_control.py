"""Quality control in simulated time, between the real registers and the real records."""

import json
import struct
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomlkit

from edgeguard.config.loading import load_config
from edgeguard.core.cameras.camera_set import Pause
from edgeguard.core.effects import Effects, Now
from edgeguard.core.outputs import SaveDocument
from edgeguard.core.quality.challenges import as_challenge
from edgeguard.core.quality.control import FromRecords, Quality
from edgeguard.core.quality.pass_pictures import PassPictures
from edgeguard.core.station.describing import part_message
from edgeguard.core.station.handshake import Handshake, LineState, PlcCounters
from edgeguard.core.station.part import Challenge
from edgeguard.errors import UserError
from edgeguard.messages.event_data import EVENT_DATA
from edgeguard.modelspec import Found
from edgeguard.types import Report
from support.parts import CLEAR, RUN, SCRATCH, judged

MORNING_S = datetime(2026, 3, 3, 10).timestamp()
CRACK = {"number": 1, "part_id": "MASTER-1", "expect": "fail"}
NUMBERS = count(1)


def config_of(**tables):
    text = tomlkit.dumps(
        {
            "device": {"id": "line1"},
            "cameras": {"top": {"source": "sim:wafer", "width": 64, "height": 48}},
            "models": [{"name": "heavy", "detector": "stand_in:load"}],
            **tables,
        }
    )
    return load_config(Path("/line.toml"), read=lambda _: text).config


class Bench:
    def __init__(self, documents=(), crack=(), **quality):
        station = {"parts_by": "name", "shifts": {"day": "06:00", "night": "18:00"}}
        config = config_of(station=station, quality={"challenges": {"crack": CRACK | dict(crack)}, **quality})
        self.effects = Effects(Now(0, MORNING_S), None)
        self.equipment = SimpleNamespace(
            effects=self.effects,
            run=RUN,
            revision=SimpleNamespace(config=config),
            cameras=SimpleNamespace(pause=Pause()),
            pipelines=[],
        )
        revisions = SimpleNamespace(probation=None, has_undone=lambda _: False)
        self.quality = Quality(self.equipment, revisions, None, dict(documents))
        self.plc = Handshake(PlcCounters(), acknowledge=False)
        self.quality.tick()

    def write(self, address, *values, connection=1):
        self.plc.write(address, values, connection=connection)
        self.quality.plc_wrote(self.plc.quality_wishes)

    def part(self, outcome=CLEAR, part_id="SN1"):
        """Gives register 5."""
        made = replace(judged(part_id, outcome, run=self.equipment.run), tag=self.quality.tag(part_id))
        made = self.quality.judge(made)
        self.record = part_message(made, next(NUMBERS), self.effects.unix_s, {})
        self.plc.show(made)
        (self.quality.challenge_judged if self.record.challenge else self.quality.part_judged)(self.record)
        return self.plc.read(0, LineState(True, 2, 0))[5]

    def change(self, after_s=0, **run):
        self.effects.now_s += after_s
        self.equipment.run = replace(self.equipment.run, **run)
        self.quality.tick()

    @property
    def alarms(self):
        assert {each.data["reason"] for each in self.effects.alarms} == set(self.quality.status().alarms)
        return self.quality.status().alarms

    @property
    def documents(self):
        saved = (each for each in self.effects.outputs if isinstance(each, SaveDocument))
        return {each.name: json.dumps(each.document) for each in saved}

    def events(self, kind):
        found = [each for each in self.effects.outputs if isinstance(each, Report) and each.kind == kind]
        return [EVENT_DATA[kind][0].model_validate(each.data) and each.data for each in found]


def words(text):
    return struct.unpack(">16H", text.encode().ljust(32, b"\0"))


@pytest.mark.parametrize(
    ("expect", "outcome", "shown"),
    [
        ("fail", SCRATCH, 4),
        ("scratch", SCRATCH, 4),
        ("PASS", CLEAR, 4),
        ("fail", CLEAR, 5),
        ("dent", SCRATCH, 5),
        ("pass", SCRATCH, 5),
        ("fail", "blurred", 3),
        ("pass", "blurred", 3),
    ],
)
def test_a_master_part_never_passes_and_is_in_no_count(expect, outcome, shown):
    bench = Bench(crack={"expect": expect, "due": "shift"}, rejects_in_a_row=1)
    assert bench.part(outcome, "ｍaster-1") == shown
    assert (bench.record.challenge, bench.record.challenged_by) == ("crack", "id")
    assert bench.record.verdict != "pass" and bench.quality.registers[1:] == [0] * 6
    assert bench.alarms == {3: ["challenge_due"], 4: [], 5: ["challenge_due", "challenge_failed"]}[shown]
    assert bench.events("challenge_done")[0]["as_expected"] == {3: None, 4: True, 5: False}[shown]


@pytest.mark.parametrize("expect", ["fail", "scratch", "pass"])
def test_a_master_part_proves_nothing_while_one_camera_is_blind(expect):
    part = judged("MASTER-1", SCRATCH)
    part.views["side"] = part.views["side"]._replace(outcome="dark")
    assert as_challenge(part, Challenge("crack", "id", expect)).as_expected is None


def test_a_masters_id_that_is_repeated_is_no_id_and_lets_nothing_pass():
    bench, refusals = Bench(), []
    for number, (part_id, challenge) in enumerate(
        [("SN1", 0)] * 2 + [("MASTER-1", 0)] * 2 + [("MASTER-1", 1)], 1
    ):
        bench.write(103, challenge)
        bench.write(110, *words(part_id))
        refusals.append(bench.quality.refusal_of_repeat(bench.plc.write(100, [number]).repeated_id))
    assert refusals == [None, None, None, "unknown_challenge", None]


def test_another_master_of_the_same_name_is_due_by_itself():
    first = Bench(crack={"due": "shift"})
    first.part(SCRATCH, "MASTER-1")
    assert Bench(first.documents, crack={"due": "shift"}).alarms == []
    assert Bench(first.documents, crack={"due": "shift", "part_id": "MASTER-B"}).alarms == ["challenge_due"]


def test_a_clock_that_is_set_back_does_not_put_a_challenge_off():
    bench = Bench(crack={"due": "4h"})
    bench.part(SCRATCH, "MASTER-1")
    bench.change(3.5 * 3600)
    bench.effects.unix_offset_s -= 3 * 3600
    bench.change(3600)
    assert bench.alarms == ["challenge_due"]


def test_a_reset_that_is_refused_changes_nothing():
    bench = Bench()
    bench.part(CLEAR, "MASTER-1")
    bench.quality.records_read(FromRecords(doubted=5))
    with pytest.raises(UserError):
        bench.quality.reset("ann", relearn=True)
    assert bench.quality.status().parts_in_doubt and not bench.events("alarms_reset")


def test_short_runs_add_up_to_a_normal_rate():
    documents = {}
    for _ in range(5):
        bench = Bench(documents)
        for number in range(90):
            bench.part(CLEAR if number % 18 else SCRATCH)
        bench.quality.end()
        documents |= bench.documents
    assert bench.quality.rejects.rate.normal_share == pytest.approx(1 / 18, rel=0.1)


def test_a_jump_on_a_young_line_outlasts_the_probation_and_is_not_learned():
    bench = Bench()
    rejects = bench.quality.rejects
    for number in range(250):
        bench.part(CLEAR if number % 100 else SCRATCH)
    rejects._pictures = SimpleNamespace(exact=[])
    bench.equipment.pool = SimpleNamespace(budget=SimpleNamespace(release=lambda _: None))
    rejects._revisions.is_stricter = True
    for probation in (SimpleNamespace(awaits_parts=True), None):
        rejects._revisions.probation = probation
        bench.change(config_revision="new")
        for number in range(600):
            bench.part(CLEAR if number % 3 else SCRATCH)
        assert (bench.alarms, rejects.rate.learned.parts) == (["reject_rate_up"], 200)


def test_a_number_that_no_challenge_has_passes_nothing():
    bench = Bench()
    bench.write(103, 2)
    assert (bench.part(), bench.record.reason, bench.events("alarm")[0]["number"]) == (
        3,
        "unknown_challenge",
        2,
    )
    bench.write(103, 0)
    assert bench.part() == 1 and not list(bench.effects.alarms)


def test_a_command_arms_one_part_for_a_minute_and_only_on_a_stopped_line():
    bench = Bench()
    with pytest.raises(UserError, match="line_stopped"):
        bench.quality.arm("crack", "ann")
    pause = bench.equipment.cameras.pause
    pause.is_stopped = True
    with pytest.raises(UserError, match="no challenge crakc; the challenges are crack"):
        bench.quality.arm("crakc", "ann")
    bench.quality.arm("crack", "ann")
    assert (bench.part(SCRATCH), bench.record.challenged_by, bench.part()) == (4, "ann", 1)
    bench.quality.arm("crack", "ann")
    bench.change(61)
    assert bench.part() == 1
    bench.quality.arm("crack", "ann")
    pause.is_stopped = False
    assert bench.part() == 1


@pytest.mark.parametrize(
    ("due", "change"),
    [
        ("shift", {"after_s": 8 * 3600}),
        ("2h", {"after_s": 2 * 3600}),
        ("2h", {"after_s": -86_400}),
        ("changeover", {"product": "b"}),
        ("revision", {"config_revision": "another"}),
    ],
)
def test_a_challenge_falls_due(due, change):
    bench = Bench(crack={"due": [due]})
    assert bench.alarms == ["challenge_due"] and bench.part() == 1
    bench.part(SCRATCH, "MASTER-1")
    bench = Bench(bench.documents, crack={"due": [due]})
    bench.change(3600)
    assert bench.alarms == []
    bench.change(**change)
    assert bench.quality.registers[0] == 0b1000


@pytest.mark.parametrize("kept", ["document", "recent file", "database"])
def test_a_failed_challenge_outlasts_a_restart_and_needs_a_success_and_a_reset(kept):
    first = Bench()
    first.part(CLEAR, "MASTER-1")
    bench = Bench(first.documents if kept == "document" else {})
    bench.quality.take_left_over([first.record] * (kept == "recent file"))
    bench.quality.records_read(FromRecords(challenges=[first.record] * (kept == "database")))
    assert bench.quality.refuses("SN1") and not bench.quality.refuses("MASTER-1")
    assert (bench.part(), bench.record.reason) == (3, "not_ready")
    with pytest.raises(UserError, match="must succeed first: crack"):
        bench.quality.reset("ann", relearn=False)
    assert (bench.part(SCRATCH, "MASTER-1"), bench.part(), bench.alarms) == (4, 3, ["challenge_failed"])
    bench.quality.reset("ann", relearn=False)
    assert bench.part() == 1
    again = Bench(bench.documents)
    again.quality.take_left_over([first.record])
    assert again.alarms == []


def test_an_edit_does_not_end_a_failed_challenge():
    first = Bench()
    first.part(CLEAR, "MASTER-1")
    removed = Bench(first.documents, challenges={})
    renamed = Bench(first.documents, challenges={"chip": CRACK})
    for bench, name in ((removed, "crack"), (renamed, "chip")):
        with pytest.raises(UserError, match=f"must succeed first: {name}$"):
            bench.quality.reset("ann", relearn=False)
        assert bench.part() == 3
    assert renamed.part(SCRATCH, "MASTER-1") == 4
    renamed.quality.reset("ann", relearn=False)
    again = Bench(renamed.documents, challenges={"chip": CRACK})
    again.quality.records_read(FromRecords(challenges=[first.record]))
    assert (renamed.part(), again.part()) == (1, 1)


def test_a_success_with_another_product_does_not_excuse_the_one_that_failed():
    bench = Bench()
    bench.part(CLEAR, "MASTER-1")
    bench.change(product="b")
    bench.part(SCRATCH, "MASTER-1")
    bench.quality.reset("ann", relearn=False)
    assert bench.part() == 1
    bench.change(product="a")
    assert bench.part() == 3


@pytest.mark.parametrize("stop_on", [[], ["rejects_in_a_row"]])
def test_rejects_in_a_row_count_all_but_an_empty_belt(stop_on):
    bench = Bench(stop_on=stop_on)
    for outcome in [SCRATCH] * 5 + ["no_part"] * 20 + ["blurred"] * 4:
        bench.part(outcome)
    assert bench.alarms == []
    bench.part(SCRATCH)
    assert bench.quality.registers == [1, 0, 0, 0, 6, 0, 24] and bench.events("alarm")[0]["count"] == 10
    assert (bench.part(), bench.alarms) == ((3, stop_on) if stop_on else (1, []))
    assert Bench(bench.documents, stop_on=stop_on).alarms == stop_on


def test_the_plc_resets_by_a_change_of_its_counter_but_not_by_connecting_or_by_zero():
    bench = Bench()
    bench.quality.records_read(FromRecords(doubted=5))
    for value, connection in ((7, 1), (7, 1), (9, 2), (0, 2)):
        bench.write(104, value, connection=connection)
        assert bench.quality.registers[0] == 0b100000
    bench.write(100, 0, 0, 0, 0, 1, connection=2)
    assert bench.quality.registers[0] == 0 and bench.events("alarms_reset")[0]["ended"] == ["parts_in_doubt"]


def test_each_product_has_its_own_rate_and_a_frequent_reset_hides_no_fall():
    bench = Bench()
    assert "Too few parts" in bench.quality.rejects.note
    for number in range(2000):
        bench.part(CLEAR if number % 10 else SCRATCH)
    assert (bench.quality.rejects.note, bench.alarms) == (None, [])
    bench.change(61, product="b")
    for _ in range(400):
        bench.part()
    assert "Too few rejects" in bench.quality.rejects.note and bench.alarms == []
    bench = Bench(bench.documents)
    for _ in range(400):
        bench.part()
        if bench.alarms:
            break
        bench.quality.reset("ann", relearn=False)
    assert bench.alarms == ["reject_rate_down"] and bench.events("alarm")[0]["revision"] is None
    bench.quality.reset("ann", relearn=True)
    assert bench.alarms == [] and "Too few parts" in bench.quality.rejects.note


def test_the_plcs_lot_stands_until_it_is_changed_and_overrides_the_command():
    bench = Bench()
    bench.quality.set_lot(" 007 ")
    bench.write(130, *[0] * 16)
    assert bench.part() and bench.record.lot == "007"
    bench.write(130, *words("批42 "))
    with pytest.raises(UserError, match="the PLC sets the lot"):
        bench.quality.set_lot("L1")
    bench.write(130, *[0] * 16)
    assert Bench(bench.documents).quality.tag(None).lot == "批42"
    bench.write(130, *words("\x20\x03L43"))
    assert bench.part() and bench.record.lot is None and bench.events("alarm")[0]["source"] == "lot"


def test_the_shifts_counts_have_each_part_once():
    bench = Bench()
    bench.part()
    bench.quality.records_read(FromRecords((70_000, 2, 3)))
    assert bench.quality.registers[1:] == [1, 4465, 0, 2, 0, 3]
    bench.quality.records_read(FromRecords((70_001, 2, 3), [bench.record.id]))
    assert bench.quality.registers[1:3] == [1, 4465]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"challenges": {"a": CRACK, "b": CRACK | {"part_id": "x"}}}, "two challenges have the number 1"),
        ({"challenges": {"a": CRACK | {"due": ["weekly"]}}}, '"weekly" should be "shift"'),
        ({"stop_on": ["rejects"]}, "rejects_in_a_row"),
    ],
)
def test_a_bad_table_is_named(tables, cause):
    with pytest.raises(UserError, match=cause):
        config_of(station={"parts_by": "name"}, quality=tables)


def test_quality_needs_a_station():
    with pytest.raises(UserError, match=r"needs \[station\]"):
        config_of(quality={"rejects_in_a_row": 3})


def test_a_small_share_of_passes_is_kept_and_those_near_the_threshold_are_among_them():
    def kept(scores):
        chooser = PassPictures("seed")
        return [chooser.keeps({"top": replace(CLEAR, found=Found([], score=each))}) for each in scores]

    assert 150 < sum(kept([None] * 10_000)) < 250
    scores = [0.49 if number % 100 == 99 else number * 7919 % 1000 / 5000 for number in range(5000)]
    assert all(kept(scores)[99::100]) and sum(kept(scores)) < 350
    assert sum(kept(number / 10_000 for number in range(5000))) < 400
