"""Deep pictures, files that unpack to gigabytes, heaps of findings, and tables for a spreadsheet."""

import os
import signal
import struct
import subprocess
import sys
import tracemalloc
import zlib

import cv2
import numpy as np
import pytest

from edgeguard.capture.fitting import depth_problem, top_byte
from edgeguard.capture.images import UnreadableImageError, decode_image
from edgeguard.capture.sources.device import picture_in
from edgeguard.capture.sources.v4l2 import Format
from edgeguard.cli.main import main
from edgeguard.inference.merging import merge_tiles
from edgeguard.modelspec import Found
from support.broker import strict_json
from support.device import TESTS
from support.folder_bench import SIZE, FolderBench
from support.samples import spot_model, write_samples


def deep(highest, size=SIZE):
    return np.random.default_rng(highest).integers(highest // 2, highest + 1, size[::-1], np.uint16)


@pytest.mark.parametrize(
    ("highest", "stated", "words"),
    [
        (1000, None, "probably 10"),
        (4000, None, "probably 12"),
        (16_383, None, "probably 14"),
        (5000, 12, "too high"),
        (40_000, None, None),
        (4095, 12, None),
        (4000, 16, None),
    ],
)
def test_the_depth_is_shown_by_the_picture_or_stated(highest, stated, words):
    problem = depth_problem(deep(highest), stated)
    assert words in problem if words else problem is None


def test_formats_that_state_their_depth():
    levels = np.uint16([[0, 1600, 4095, 0]])
    assert top_byte(levels, 12).tolist() == [[0, 100, 255, 0]]
    padded = memoryview(np.tile(levels, (2, 1)).tobytes())
    assert picture_in(padded, Format(3, 2, "Y12", 8)).tolist() == [[0, 100, 255]] * 2
    assert picture_in(padded, Format(3, 2, "Y16", 8)).tolist() == [[0, 1600, 4095]] * 2
    with pytest.raises(ValueError):
        picture_in(padded[:10], Format(3, 2, "Y16", 8))


@pytest.mark.parametrize(("keys", "outcome"), [({}, "unreadable"), ({"bit_depth": 12}, 200)])
def test_twelve_bits_in_a_sixteen_bit_file_are_never_judged_as_a_dark_picture(tmp_path, keys, outcome):
    (inbox := tmp_path / "in").mkdir()
    picture = deep(4000)
    picture[-1, 0] = 200 << 4
    with FolderBench(inbox, tmp_path / "state", **keys) as bench:
        cv2.imwrite(str(inbox / "a.tif"), picture)
        bench.wait_for("a.tif")
    assert bench.published == [("a.tif", outcome)]


def test_commands_name_the_missing_bit_depth(device):
    (folder := device.folder / "known/good").mkdir(parents=True)
    cv2.imwrite(str(folder / "a.png"), deep(4000))
    camera = {"source": str(folder), "width": SIZE[0], "height": SIZE[1]}
    device.configure(cameras={"top": camera}, models=[spot_model("m")])
    detected = device.cli("detect", folder)
    assert "NOT INSPECTED (unreadable)" in detected.stdout and "`bit_depth`" in detected.stderr
    assert "`bit_depth`" in device.cli("pin").stderr
    device.configure(cameras={"top": camera | {"samples": "known"}}, models=[spot_model("m")])
    assert "`bit_depth`" in device.cli("validate").stderr


def claiming(kind, side):
    """A small picture whose header says that it is `side` pixels square."""
    data = bytearray(cv2.imencode(kind, np.zeros((8, 8, 3), np.uint8))[1])
    if kind == ".png":
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    elif kind == ".jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    elif kind == ".bmp":
        struct.pack_into("<ii", data, 18, side, side)
    elif kind == ".tif":
        for tag in (256, 257):
            struct.pack_into("<H", data, data.index(struct.pack("<HHI", tag, 3, 1)) + 8, side)
    else:
        data = data.replace(b"8 8", b"%d %d" % (side, side))
    return bytes(data)


@pytest.mark.parametrize("kind", [".png", ".jpg", ".bmp", ".tif", ".ppm"])
def test_a_huge_picture_is_refused_from_its_header(kind, monkeypatch):
    decoded = []
    monkeypatch.setattr(cv2, "imdecode", lambda *_: decoded.append(kind))
    monkeypatch.setattr("edgeguard.capture.jpeg_damage.decode_whole", lambda *_: decoded.append(kind))
    for side in (8000, 16_384, 60_000):
        with pytest.raises(UnreadableImageError, match="too many pixels"):
            decode_image(claiming(kind, side), (2448, 2048))
    assert not decoded
    with pytest.raises(UnreadableImageError, match="cut short" if kind == ".jpg" else "not a whole image"):
        decode_image(claiming(kind, 8000), (8000, 8000))
    assert decoded


# It hangs on one file, in a way that lets SIGTERM end it, as the watch on its memory would.
HANGING_READER = """
import pathlib, sys, time
if "edgeguard.capture.process" in sys.orig_argv:
    from edgeguard.capture import images
    decode = images.decode_image
    def hanging(data, *rest):
        if data == b"poison":
            with open({log!r}, "a") as log:
                log.write("x")
            time.sleep(100)
        return decode(data, *rest)
    images.decode_image = hanging
"""


@pytest.mark.parametrize("end", ["crash", "hang", "growth"])
def test_a_file_that_kills_its_reader_twice_is_given_up(tmp_path, monkeypatch, end):
    (inbox := tmp_path / "in").mkdir()
    (log := tmp_path / "tries").touch()
    (tmp_path / "sitecustomize.py").write_text(HANGING_READER.format(log=str(log)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with FolderBench(inbox, tmp_path / "state") as bench:
        (inbox / "a.png").write_bytes(b"poison")
        for count in (1, 2):
            bench.until(lambda count=count: len(log.read_text()) == count)
            if end != "crash":  # The supervisor itself ends it.
                bench.link._process._move("kill")
            os.kill(bench.child.pid, signal.SIGTERM if end == "growth" else signal.SIGKILL)
        bench.wait_for("a.png")
        cv2.imwrite(str(inbox / "b.png"), np.full(SIZE[::-1], 90, np.uint8))
        bench.wait_for("b.png")
    assert bench.published == [("a.png", "unreadable"), ("b.png", 90)] and log.read_text() == "xx"


def seam(count, apart_px):
    """Two tiles that both see the same `count` specks."""
    side = max(200, apart_px * count)
    rows = [(110.0, apart_px * each, 112.0, apart_px * each + 2.0, 0.9, 0) for each in range(count)]
    return [((0, 0, 120, side), Found(rows)), ((100, 0, 220, side), Found(rows))]


@pytest.mark.parametrize("apart_px", [10, 0])
def test_the_memory_for_joining_tiles_grows_no_faster_than_the_findings(apart_px):
    peaks = []
    for count in (500, 5000):
        tiles = seam(count, apart_px)
        tracemalloc.start()
        found = merge_tiles(tiles, 10_000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (len(found.rows), found.truncated) == ((count, False) if apart_px else (2 * count, True))
    assert peaks[1] < 15 * peaks[0] and peaks[1] < 100e6


@pytest.mark.parametrize("other", [(104.0, 0.0, 116.0, 90.0, 0.9, 0), (110.0, 5.0, 112.0, 7.0, 0.9, 1)])
def test_a_heap_of_boxes_that_touch_and_never_join_is_given_up_too(other):
    small = Found([(110.0, 5.0, 112.0, 7.0, 0.9, 0)] * 5000)
    found = merge_tiles([((0, 0, 120, 200), small), ((100, 0, 220, 200), Found([other] * 5000))], 10_000)
    assert (len(found.rows), found.truncated) == (10_000, True)


def test_a_csv_file_has_a_bom_a_pipe_has_none_and_neither_has_control_characters(tmp_path):
    code = r"from edgeguard.cli.tables import print_csv; print_csv(['id'], [{'id': '甲\0\x1b[2J'}])"
    command, table = [sys.executable, "-X", "utf8", "-c", code], "id\r\n甲\\x00\\x1b[2J\r\n".encode()
    assert subprocess.check_output(command) == table
    for _ in range(2):
        with (tmp_path / "parts.csv").open("ab") as file:
            subprocess.run(command, stdout=file, check=True)
    assert (tmp_path / "parts.csv").read_bytes() == b"\xef\xbb\xbf" + table * 2


def test_with_no_bad_samples_escapes_are_unknown_everywhere(device, monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    write_samples(device.folder / "known", good=2, bad=0)
    device.configure(cameras={"top": device.sim_camera(samples="known")}, models=[spot_model("m")])
    assert main(["validate", str(device.path), "--json"]) == 0
    row = strict_json(capsys.readouterr().out)
    assert {(each["escapes"], each["false_rejects"]) for each in (row, *row["thresholds"])} == {(None, 0)}
    assert main(["validate", str(device.path)]) == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if "Escapes" in line]
    assert len(lines) == 2 and all("unknown" in line and "0" not in line for line in lines)
