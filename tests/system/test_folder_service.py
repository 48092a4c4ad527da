"""Watched folders through the running service."""

import random
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from support.camera_plugins import camera_table, echoing, pixel_of
from support.device import Device
from support.folder_bench import SIZE, image, on_record
from support.waiting import FULL_SIZE, need, wait_for

PASSWORD = "12345"


def unix_s(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def outcome(result):
    return result["reason"] or pixel_of(result)


def drop_odd_files(inbox):
    grey = Image.new("RGB", SIZE, (200, 200, 200))
    noise = np.random.default_rng(0).integers(0, 256, (SIZE[1], SIZE[0], 3), np.uint8)
    (inbox / "black.png").write_bytes(image(0))
    Image.fromarray(noise % 10).save(inbox / "black with noise.png")
    (inbox / "white.png").write_bytes(image(255))
    Image.fromarray(noise).save(inbox / ".whole.jpg", quality=95)
    jpeg = (inbox / ".whole.jpg").read_bytes()
    (inbox / "hole.jpg").write_bytes(jpeg[:1500] + bytes(512) + jpeg[2012:])
    grey.save(inbox / "pages.tif", save_all=True, append_images=[grey, grey])
    grey.resize((4, 3)).save(inbox / "thumbnail.png")
    Image.new("RGBA", SIZE, (200, 200, 200, 0)).save(inbox / "alpha.tif")
    (inbox / "deep.pgm").write_bytes(b"P5 64 48 4095\n" + (200 << 4).to_bytes(2, "big") * 64 * 48)
    (inbox / "b.jfif").write_bytes(image(200, ".jpg"))
    (inbox / f"SN00{PASSWORD}.png").write_bytes(image(200))
    (inbox / "2026-03-01").mkdir()
    (inbox / "2026-03-01" / "a.jpg").write_bytes(image(200, ".jpg"))


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """One run of the service, in which each of these things happens. Its results are by file name."""
    with closing(Device(tmp_path_factory.mktemp("line"))) as device:
        (inbox := device.folder / "inbox").mkdir()
        cameras = {"top": camera_table(inbox, *SIZE, triggered=True, options={"password": PASSWORD})}
        cameras["side"] = device.sim_camera("side", fps=3)
        device.start(cameras=cameras, models=echoing(device), inference={"max_frame_age": "200ms"})
        wait_for(lambda: device.status()["cameras"]["top"]["reason"] not in ("opening", "loading"))

        def wait(name):
            wait_for(lambda: any(each["frame_name"] == name for each in device.results), name)

        bmp, jpeg = image(200, ".bmp"), image(200, ".jpg")
        with (inbox / "filled.bmp").open("wb", 0) as filled, (inbox / "paused.jpg").open("wb", 0) as paused:
            filled.write(bmp[:5000].ljust(len(bmp), b"\0"))
            paused.write(jpeg[:300])
            drop_odd_files(inbox)
            (inbox / "tmp_b.jpg").write_bytes(jpeg)
            time.sleep(0.5)  # These are the writers' pauses.
            (inbox / "tmp_b.jpg").rename(inbox / "b.jpg")
            time.sleep(3.5)
            filled.seek(0)
            filled.write(bmp)
            paused.write(jpeg[300:])
        wait("pages.tif")

        device.steer("echo", echo_pixel=True, delay_ms=600)
        for number in range(3):
            (inbox / f"slow {number}.png").write_bytes(image(200))
        wait("slow 0.png")
        for child in device.children():
            if "edgeguard.inference.worker" in child.cmdline():
                child.kill()
        wait("slow 2.png")
        device.steer("echo", echo_pixel=True)
        device.stop()

        first_run = device.results
        (inbox / "z after a restart.png").write_bytes(image(200))
        device.start()
        (inbox / "zz.png").write_bytes(image(200))
        wait_for(lambda: device.status()["metrics"]["cameras"]["top"]["frames_inspected"] >= 2)
        (inbox / "zzz.png").write_bytes(image(200))
        wait("zzz.png")
        device.seq_after_restart = [each for each in device.results if each["camera"] == "top"][-1]["seq"]
        device.stop()
        device.by_name = defaultdict(list)
        for result in first_run:
            device.by_name[result["frame_name"]].append(result)
        yield device


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("black.png", ["black"]),
        ("black with noise.png", ["black"]),
        ("white.png", ["overexposed"]),
        ("hole.jpg", ["unreadable"]),
        ("pages.tif", ["unreadable"]),
        ("thumbnail.png", ["off_pin"]),
        ("alpha.tif", [200]),
        ("deep.pgm", [200]),
        ("filled.bmp", [200]),
        ("paused.jpg", [200]),
        ("tmp_b.jpg", []),
        ("b.jpg", [200]),
        ("b.jfif", [200]),
        (f"SN00{PASSWORD}.png", [200]),
        ("slow 1.png", [200]),
        ("slow 2.png", [200]),
    ],
)
def test_each_file_has_its_one_right_result(line, name, expected):
    assert [outcome(result) for result in line.by_name[name]] == expected


def test_a_restart_judges_no_image_again(line):
    assert line.seq_after_restart == 2


def test_an_image_in_a_subfolder_is_named_in_a_warning(line):
    assert line.events("alarm", reason="image_ignored", file="2026-03-01/a.jpg")


def test_age_runs_from_the_files_arrival(line):
    """The third image waited for the model to finish two others."""
    first, third = line.by_name["slow 0.png"][0], line.by_name["slow 2.png"][0]
    assert unix_s(third["captured_ts"]) < unix_s(first["ts"])
    assert third["age_ms"] == pytest.approx(
        1000 * (unix_s(third["ts"]) - unix_s(third["captured_ts"])), abs=2
    )


def level_of(number):
    return 20 + number % 200


def write_images(folder, numbers, every_s):
    """An unfinished BMP here decodes, and shows level 0 where the model looks."""
    chance = random.Random(numbers.start)
    for number in numbers:
        data, path = image(level_of(number), ".bmp"), folder / f"{number}.bmp"
        way = chance.choice(["at once", "pause", "preallocate", "rename"])
        draft = path.with_name(chance.choice([".{}", "{}.part", "tmp_{}"]).format(path.name))
        with (draft if way == "rename" else path).open("wb", 0) as file:
            if way == "preallocate":
                file.truncate(len(data))
            file.write(data[:5000])
            if way != "at once":
                time.sleep(chance.expovariate(1 / every_s) if chance.random() > 0.005 else 30 * every_s)
            file.write(data[5000:])
        if way == "rename":
            draft.rename(path)


@pytest.mark.timeout(1800 if FULL_SIZE else 150)
def test_each_image_has_one_result_through_kills_applies_and_remounts(device, broker):
    images, kills, writers = (10_000, 50, 8) if FULL_SIZE else (200, 2, 4)
    (disk := device.folder / "disk").mkdir()
    (inbox := device.folder / "inbox").mkdir()
    mount, unmount = [need("mount"), "--bind", disk, inbox], ["umount", "--lazy", inbox]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    listener, chance = broker.listen("+/+/results/#"), random.Random(0)

    def configure(edit):
        camera = camera_table(inbox, *SIZE, settle=f"{1000 + edit}ms", after=("keep", "move")[edit % 10 == 7])
        mqtt = {"url": broker.url, "results": "all"}
        device.configure(cameras={"top": camera}, models=echoing(device), mqtt=mqtt)

    def wait_for_progress():
        heard = len(listener.heard) + chance.randrange(1, 20)
        wait_for(lambda: len(listener.heard) >= heard or len(on_record(device.state_dir)) >= written)

    try:
        configure(0)
        device.start()
        wait_for((device.state_dir / "images.db-wal").exists)
        for edit in range(1, kills + 1):
            written, count = images * edit // kills, images // kills
            shares = [range(written - count + each, written, writers) for each in range(writers)]
            threads = [threading.Thread(target=write_images, args=[disk, each, 0.1]) for each in shares]
            for thread in threads:
                thread.start()
            wait_for_progress()
            subprocess.run(unmount, check=True)
            time.sleep(chance.uniform(0, 0.5))  # The time for which the share is away.
            subprocess.run(mount, check=True)
            applied = len(device.events("config_applied"))
            configure(edit)
            device.process.send_signal(signal.SIGHUP)
            device.wait_event("config_applied", nth=applied + 1)
            wait_for_progress()
            device.close()
            device.start()
            for thread in threads:
                thread.join()
        (disk / "last.bmp").write_bytes(image(level_of(0), ".bmp"))
        wait_for(lambda: len(on_record(device.state_dir)) > images, timeout_s=120)
        device.stop()
    finally:
        subprocess.run(unmount, capture_output=True)

    recorded = [each for each in on_record(device.state_dir) if each["frame_name"] != "last.bmp"]
    numbers = [int(each["frame_name"].removeprefix("tmp_").removesuffix(".bmp")) for each in recorded]
    assert Counter(numbers) == Counter(range(images))
    assert [outcome(each) for each in recorded] == [level_of(number) for number in numbers]
    by_name = {each["frame_name"]: each for each in on_record(device.state_dir)}
    published = listener.messages("top")
    assert published and all(each == by_name[each["frame_name"]] for each in published)
    heard = Counter(each["frame_name"] for each in published)
    print(f"{len(by_name)} on record, {len(heard)} heard, {heard.total() - len(heard)} identical resends")
