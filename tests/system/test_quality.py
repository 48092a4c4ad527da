"""Challenges, lots, reviews and probation by verdicts, in a real service with the simulated PLC."""

import json
import struct
from contextlib import closing

import pytest
from pymodbus.client import ModbusTcpClient

from edgeguard_sim.plc import Timing
from support.cell import Cell, conveyor_model
from support.waiting import wait_for

# One part at a time, in a wide window, so that a busy machine is not late.
TIMING = Timing(trigger_within_s=0.5, gate_after_s=5)
STATION = {"parts_by": "trigger", "deadline": "3s"}


def listed(device, *arguments):
    done = device.cli(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def judged(plc, verdict, count=1, **what):
    """Conveys parts until so many have got this verdict."""
    parts = []
    wait_for(
        lambda: parts.extend(p for p in plc.convey(1, **what) if p.verdict == verdict) or parts[count - 1 :]
    )
    return parts


def kill(cell):
    cell.device.process.kill()
    cell.device.process.wait()
    wait_for(lambda: cell.plc.registers is None)
    cell.device.start().wait_status(model="heavy")
    wait_for(lambda: cell.plc.registers and cell.device.status()["cameras"]["top"]["state"] == "healthy")


def test_a_blind_model_stops_the_line_and_the_passes_between_two_challenges_are_in_doubt(device):
    blind = device.folder / "blind"
    tables = {
        "models": [conveyor_model("heavy", blind_file=str(blind))],
        "quality": {"challenges": {"dent": {"number": 7, "expect": "dent", "due": ["shift"]}}},
    }
    with closing(Cell(device, ["top"], ("-100ms", "200ms"), station=STATION, **tables)) as cell:
        device.start()
        plc = cell.connect(TIMING, defective=0)
        with ModbusTcpClient("127.0.0.1", port=cell.port) as panel:
            panel.write_registers(130, list(struct.unpack(">16H", "批L42".encode().ljust(32, b"\0"))))
            before = judged(plc, 1, 2)
            assert panel.read_holding_registers(27, count=3).registers == [0b1000, 0, 2]
        good_master = judged(plc, 4, challenge=7)[0]
        kill(cell)
        assert device.status()["quality"]["alarms"] == []
        between = judged(plc, 1, 2)
        blind.touch()
        plc.defective = 1
        between += judged(plc, 1, 2)
        kill(cell)
        between += judged(plc, 1, 2)
        bad_master = judged(plc, 5, challenge=7)[0]
        kill(cell)

        assert device.wait_status(reason="challenge_failed")["quality"]["stopped_by"] == ["challenge_failed"]
        assert not plc.is_ready and not any(
            each.passed_gate for each in (good_master, bad_master, *plc.convey(1))
        )
        doubted = listed(device, "parts", "--in-doubt", "--lot", "批ｌ42")
        assert [each["part_id"] for each in doubted] == [each.part_id for each in between]
        assert device.wait_event("parts_in_doubt", cause="challenge_failed")["data"]["count"] == len(between)
        assert "must succeed first: dent" in device.cli("ctl", "reset_alarms").stderr

        blind.unlink()
        judged(plc, 4, challenge=7)
        assert not plc.is_ready
        with ModbusTcpClient("127.0.0.1", port=cell.port) as panel:
            panel.write_register(104, 5)
            assert panel.read_holding_registers(27).registers[0] & 0b10000
            panel.write_register(104, 6)
            assert panel.read_holding_registers(27).registers == [0]
        cell.wait_ready()
    # It is the first such event, as the refused reset changed nothing.
    assert "challenge_failed" in device.wait_event("alarms_reset")["data"]["ended"]
    challenges = [each for each in listed(device, "challenges") if each["as_expected"] is not None]
    assert [(each["name"], each["as_expected"], each["by"]) for each in challenges] == [
        ("dent", each, "plc") for each in (True, False, True)
    ]
    [lot] = listed(device, "yield", "--by", "lot")
    assert (lot["lot"], lot["passed"], lot["failed"]) == ("批L42", len(before + between), 0)


class ByName:
    """A station without triggers, which keeps up at any pace."""

    def __init__(self, device, **tables):
        station = {"parts_by": "frame", "deadline": "3s", **tables.pop("station", {})}
        self.cell = Cell(device, ["top"], station=station, inference={"max_frame_age": "3s"}, **tables)
        self.device = device.start()
        self.plc = self.cell.connect(Timing(gate_after_s=0), defective=0)

    def convey(self, count, defective=0):
        self.plc.defective = defective
        self.plc.convey(count)

    def apply(self, *options, **faults):
        self.device.configure(**self.device.tables | {"models": [conveyor_model("heavy", **faults)]})
        done = self.device.cli("apply", *options)
        assert done.returncode == 0, done.stderr
        return self.device.status()["config_revision"]

    def close(self):
        self.cell.close()


@pytest.fixture
def line(device):
    with closing(ByName(device, revisions={"probation": "1s"})) as line:
        line.convey(25)
        yield line


def test_a_revision_that_rejects_good_parts_is_rolled_back(line):
    good = line.device.status()["config_revision"]
    line.apply(oversensitive=True)
    wait_for(lambda: line.convey(5) or line.device.events("config_rolled_back"), timeout_s=60)
    assert line.device.wait_event("config_rolled_back", reason="reject_rate")["data"]["to"] == good
    line.device.wait_status(config_revision=good, alarms=[])


@pytest.mark.parametrize("cause", ["bad lot", "stricter"])
def test_other_jumps_roll_nothing_back_and_the_alarm_names_the_revision(line, cause):
    new = line.apply("--stricter", oversensitive=True) if cause == "stricter" else line.apply(delay_ms=1)
    defective = 0.4 * (cause == "bad lot")
    line.convey(60, defective)
    assert line.device.status()["on_probation"]
    wait_for(lambda: line.convey(5, defective) or line.device.events("probation_passed"), timeout_s=60)
    assert line.device.wait_event("alarm", reason="reject_rate_up")["data"]["revision"] == new
    assert not line.device.events("config_rolled_back")


def test_a_reviewed_escape_is_counted_and_no_later_revision_may_repeat_it(device):
    blind, samples = device.folder / "blind", device.folder / "samples"
    blind.touch()
    station = {"keep_pictures": {"fail": "9MB", "pass": "9MB"}}
    with closing(
        ByName(device, station=station, models=[conveyor_model("heavy", blind_file=str(blind))])
    ) as line:
        assert device.cli("ctl", "set_lot", "lot==L1").returncode == 0
        wait_for(
            lambda: line.convey(1, defective=1) or list(device.state_dir.glob("part_pictures/pass/*.jpg"))
        )
        record = wait_for(lambda: [each for each in line.cell.records() if each["frames"]["top"]["picture"]])[
            0
        ]
        review = ("review", record["id"], "--truth", "bad", "--by", "李 Ann")
        assert "there is no label dnet" in device.cli(*review, "--label", "dnet").stderr
        assert "--sample needs a folder" in device.cli(*review, "--sample").stderr
        assert not device.events("part_reviewed")

        device.tables["cameras"]["top"]["samples"] = "samples"
        device.configure(**device.tables)
        assert device.cli(*review, "--label", "Dent", "--sample").returncode == 0
        assert len(list(samples.glob("dent/*.jpg"))) == 1
        assert device.wait_event("part_reviewed", by="李 Ann")["severity"] == "warning"
        [found] = listed(device, "parts", "--reviewed")
        assert (found["verdict"], found["lot"], found["review"]["label"]) == ("pass", "=L1", "dent")
        [counts] = listed(device, "yield", "--by", "lot")
        assert (counts["escapes"], counts["reviewed_passes"], counts["false_rejects"]) == (1, 1, None)

        line.apply(blind_file=str(blind))
        device.configure(**device.tables | {"models": [conveyor_model("heavy", product=40)]})
        assert "dent/reviewed-" in device.cli("apply").stderr
    device.stop()
    assert device.cli("review", record["id"], "--truth", "good", "--by", "Bo").returncode == 0
    assert not list(samples.glob("*/*.jpg")) and device.events("part_reviewed", by="Bo")
    assert listed(device, "yield", "--by", "lot")[0]["escapes"] == 0
