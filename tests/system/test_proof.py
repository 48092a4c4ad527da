"""Attempts to get a bad part through a real service, whose config has few keys and was never pinned."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from datetime import datetime, timedelta, timezone

import cv2
import pytest
from pymodbus.client import ModbusTcpClient

from edgeguard.store.parts import records
from edgeguard.store.parts.database import reading
from support import belt
from support.belt import SIZE, blurred, dimmed, picture
from support.waiting import FULL_SIZE, free_port, need, wait_for

DEFECT = {"defect_px": 3}


def stored(device):
    with reading(device.state_dir) as database:
        return list(records.find(database))


class Inbox:
    def __init__(self, device, **camera):
        self.device, self.folder, self._seeds = device, device.folder / "in", iter(range(10**6))
        self.folder.mkdir(exist_ok=True)
        cameras = {"top": {"source": "in", "width": SIZE[0], "height": SIZE[1], **camera}}
        station = {"parts_by": "name", "part_id": r"^([^_.]+)"}
        device.start(cameras=cameras, models=[belt.model()], station=station).wait_status(inspecting=True)

    def drop(self, name, image):
        cv2.imwrite(str(draft := self.device.folder / "draft.png"), image)
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        draft.rename(path)

    def judge(self, *images, name=None):
        """Gives their records."""
        before = len(stored(self.device))
        for image in images:
            self.drop(name or f"SN{next(self._seeds):04}.png", image)
        return wait_for(lambda: len(found := stored(self.device)[before:]) >= len(images) and found)

    def outcomes(self, *images, **keys):
        return [each["reason"] or each["verdict"] for each in self.judge(*images, **keys)]

    def sound(self, count):
        return self.outcomes(*(picture(next(self._seeds)) for _ in range(count)))


def test_no_spoiled_picture_passes_and_each_costs_only_itself(device):
    inbox = Inbox(device)
    assert any("first picture" in note for note in device.status()["notes"])
    assert inbox.sound(52) == ["pass"] * 52
    device.wait_event("reference_taken", camera="top")
    good = picture(5000)
    attempts = [
        ("pass", good),
        ("frozen", good),
        ("fail", picture(5001, **DEFECT)),
        ("no_part", picture(5002, has_part=False)),
        ("no_part", picture(5003, out_of_view=0.5, **DEFECT)),
        ("off_pin", cv2.resize(picture(5004, **DEFECT), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)),
        ("off_pin", picture(5005)[:100]),
        ("pass", cv2.resize(picture(5006), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)),
        ("blurred", blurred(picture(5007, **DEFECT))),
        ("pass", picture(5008)),
        ("dark", dimmed(picture(5009, **DEFECT))),
        ("pass", picture(5010)),
    ]
    judged = inbox.judge(*(image for _, image in attempts))
    assert [each["reason"] or each["verdict"] for each in judged] == [outcome for outcome, _ in attempts]
    for refused in (each for each in judged if each["reason"] in ("blurred", "off_pin")):
        wait_for((device.state_dir / refused["frames"]["top"]["picture"]).exists, "a refused frame's picture")
    device.wait_status(inspecting=True)

    # The reference outlasts a crash, so a lens that is dirty by then is not learned.
    device.close()
    device.start().wait_status(inspecting=True)
    assert inbox.outcomes(blurred(picture(5011, **DEFECT))) == ["blurred"]

    device.tables["cameras"]["top"] |= {"width": 160, "height": 120}
    refusal = device.configure(**device.tables).cli("apply")
    assert refusal.returncode == 2 and "reference" in refusal.stderr, refusal.stderr


def test_a_reference_outlasts_the_loss_of_either_place_that_it_is_kept_in(device):
    inbox = Inbox(device)
    inbox.sound(52)
    device.wait_event("reference_taken", camera="top")
    database, copies = device.state_dir / "edgeguard.db", device.state_dir / "references"

    def garble():
        with closing(sqlite3.connect(database)) as opened, opened:
            opened.execute("UPDATE documents SET json = substr(json, 1, 99) WHERE name LIKE 'reference/%'")

    # Each start must mend the loss before it, or the next loss would leave nothing.
    for seed, lose in enumerate([garble, lambda: shutil.rmtree(copies), database.unlink], 5000):
        device.stop()
        lose()
        device.start().wait_status(inspecting=True)
        assert inbox.outcomes(blurred(picture(seed, **DEFECT))) == ["blurred"]
        assert inbox.sound(1) == ["pass"]


def test_files_that_are_no_parts_pictures_and_a_later_defect(device):
    inbox = Inbox(device, subfolders=True, files="*.png")
    inbox.drop("@eaDir/SN1.png/SN1_thumbnail.png", picture(1))
    (inbox.folder / "SN1.iv3p").write_bytes(b"a smart camera's own file")
    assert inbox.outcomes(picture(2), name="SN1_first.png") == ["pass"]
    assert inbox.outcomes(picture(3, **DEFECT), name="SN1_again.png") == ["fail"]
    assert device.wait_event("parts_in_doubt", cause="later_defect")["data"]["count"] == 1
    (doubted,) = map(json.loads, device.cli("parts", "--in-doubt", "--json").stdout.splitlines())
    assert (doubted["verdict"], doubted["in_doubt"]) == ("pass", "later_defect")

    for seed, name in enumerate(("甲001", "乙001"), 4):
        inbox.judge(picture(seed), name=os.fsdecode(f"{name}.png".encode("gbk")))
    assert len({each["part_id"] for each in stored(device)}) == 3 and len(stored(device)) == 4
    assert not device.events("alarm", reason="image_ignored")


@pytest.mark.parametrize("end", ["stop", "close"])
def test_a_restart_does_not_give_the_first_attempts_late_picture_to_the_second(device, end):
    def drop(name, seed):
        seen = len(device.results)
        cv2.imwrite(str(device.folder / "in" / name), picture(seed))
        wait_for(lambda: device.results[seen:])

    (device.folder / "in").mkdir()
    folder = {"source": "in", "width": SIZE[0], "height": SIZE[1]}
    cameras = {name: folder | {"files": f"*_{name}.*"} for name in ("top", "side")}
    station = {"parts_by": "name", "part_id": r"^(SN\d+)", "deadline": "2s"}
    device.start(cameras=cameras, models=[belt.model()], station=station).wait_status(inspecting=True)
    drop("SN1_top.png", 1)
    wait_for(lambda: stored(device))
    getattr(device, end)()
    device.start().wait_status(inspecting=True)
    drop("SN1_side.png", 2)
    drop("SN1_again_top.png", 3)
    wait_for(lambda: stored(device)[1:])
    assert [each["reason"] for each in stored(device)] == ["missing_frame"] * 2


def test_a_full_disk_never_gives_a_pass_without_its_record(device):
    device.state_dir.mkdir()
    if subprocess.run([need("mount"), "-t", "tmpfs", "-o", "size=40m", "test", device.state_dir]).returncode:
        pytest.skip("needs the right to mount")
    try:
        inbox = Inbox(device)
        assert inbox.sound(1) == ["pass"]
        filler, seed = device.state_dir / "filler", 100
        with filler.open("wb", 0) as file:

            def fill_until_refused():
                nonlocal seed
                with suppress(OSError):
                    while file.write(bytes(2**16)):
                        pass
                inbox.drop(f"FULL{(seed := seed + 1)}.png", picture(seed))
                return device.status()["reason"] == "not_recorded"

            wait_for(fill_until_refused, device.status)
        assert device.status()["state"] != "healthy"
        inbox.drop("LAST.png", picture(99))
        wait_for(lambda: any(each["frame_name"] == "LAST.png" for each in list(device.results)))
        filler.unlink()
        wait_for(lambda: device.status()["reason"] != "not_recorded")
        wait_for(lambda: len(stored(device)) == seed - 100 + 2, lambda: stored(device)[-3:])
        assert {each["part_id"]: each["reason"] for each in stored(device)}["LAST"] == "not_recorded"
        assert inbox.sound(1) == ["pass"]
    finally:
        device.close()
        subprocess.run(["umount", "--lazy", device.state_dir], check=True)


def test_a_slow_model_sees_only_parts_so_that_every_good_part_passes(device):
    """A 100 ms model, two cameras at 15 FPS, and a part a second."""
    camera = {"source": "plugin:support.belt:Indexing", "width": SIZE[0], "height": SIZE[1], "fps": 15}
    device.start(
        cameras={"top": camera, "side": camera},
        models=[belt.model(delay_ms=100)],
        station={"parts_by": "trigger", "deadline": "800ms"},
        plc={"modbus": f"127.0.0.1:{(port := free_port())}"},
    )
    device.wait_status(inspecting=True)
    expected = []
    with closing(ModbusTcpClient("127.0.0.1", port=port)) as plc:
        for number in range(1, 101 if FULL_SIZE else 9):
            time.sleep(1.1 - time.monotonic() % 1)  # The belt sets the pace.
            expected.append("fail" if belt.is_defective(int(time.monotonic())) else "pass")
            plc.write_register(100, number)
    wait_for(lambda: len(stored(device)) == len(expected))
    assert [each["reason"] or each["verdict"] for each in stored(device)] == expected
    assert not device.events("frames_missed") and not device.events("picture_drift")

    long_ago = (datetime.now(timezone.utc) - timedelta(seconds=2)).isoformat()
    assert not device.command("trigger", ts=long_ago)["ok"]


def test_a_defect_that_waits_for_its_second_camera_is_a_fail_after_a_kill(device):
    cameras = {name: {"source": name, "width": SIZE[0], "height": SIZE[1]} for name in ("top", "side")}
    for name in cameras:
        (device.folder / name).mkdir()
    cv2.imwrite(str(device.folder / "top/SN1.png"), picture(1, **DEFECT))
    device.start(cameras=cameras, models=[belt.model()], station={"parts_by": "name"})
    wait_for(lambda: (recent := device.state_dir / "parts.recent").exists() and b"SN1" in recent.read_bytes())
    device.close()
    device.start().wait_status(inspecting=True)
    assert [(each["part_id"], each["verdict"]) for each in wait_for(lambda: stored(device))] == [
        ("SN1", "fail")
    ]


def test_a_released_config_that_needs_a_key_stops_with_the_line_to_add(device):
    camera = {"source": "/dev/video0", "width": 640, "height": 480, "triggered": True}
    device.configure(cameras={"top": camera}, station={"parts_by": "trigger", "deadline": "200ms"})
    for command in (["check"], ["install", "--dry-run"], ["run"]):
        done = device.cli(*command)
        assert done.returncode == 2 and 'trigger_window = ["-20ms", "80ms"]' in done.stdout + done.stderr, (
            done
        )
