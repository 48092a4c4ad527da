"""A config that lacks a key for which no default is safe is refused, with the line to add."""

from pathlib import Path

import pytest
import tomlkit

from edgeguard.config.loading import load_config
from edgeguard.config.required import is_watched_folder, require_safe_keys
from edgeguard.core.station.plan import plan_of
from edgeguard.errors import UserError
from edgeguard.pinning.sealing import seal
from edgeguard.text.redaction import redact

TRIGGER = {"parts_by": "trigger", "deadline": "200ms"}


def checked(cameras, station=TRIGGER, model=(), **tables):
    tables |= {
        "device": {"id": "line1"},
        "cameras": {name: {"width": 64, "height": 48, **keys} for name, keys in cameras.items()},
        "models": [{"name": "only", "detector": "plant:model", **dict(model)}],
        "station": station,
    }
    require_safe_keys(file := load_config(Path("/line.toml"), read=lambda _: tomlkit.dumps(tables)))
    return file.config


@pytest.mark.parametrize(
    ("camera", "expected"),
    [
        ({"source": "/dev/video0", "triggered": True, "fps": 30}, r"trigger_window = \["),
        ({"source": "/inbox"}, r"trigger_window = \["),
        ({"source": "rtsp://camera.example/1", "fps": 30}, "delay cannot be known"),
        ({"source": "gst:rtspsrc location=x ! appsink", "fps": 30}, "delay cannot be known"),
        ({"source": "/dev/video0"}, "fps = 30"),
        ({"source": "/inbox", "trigger_window": ["0ms", "200ms"]}, "should end before"),
    ],
)
def test_a_window_is_required_where_none_can_be_known(camera, expected):
    with pytest.raises(UserError, match=expected):
        checked({"top": camera})


def test_a_free_camera_gets_one_and_a_half_frame_periods():
    config = checked({"top": {"source": "/dev/video0", "fps": 20}})
    assert plan_of(config, None).windows_s["top"] == pytest.approx((0, 0.075))
    assert config.cameras["top"].on_bad_picture == "reject"


def test_a_device_is_no_folder_whatever_its_name(tmp_path):
    (link := tmp_path / "camera").symlink_to("/dev/video7")
    sources = {"/dev/camera_top": False, str(link): False, "/dev/shm/inbox": True, "/devices/inbox": True}
    for source, is_folder in sources.items():
        camera = checked({"top": {"source": source}}, {"parts_by": "frame"}).cameras["top"]
        assert is_watched_folder(camera) == is_folder, source


def test_two_cameras_in_one_folder_each_need_their_own_names():
    cameras = {name: {"source": "/inbox"} for name in ("top", "side")}
    with pytest.raises(UserError, match=r'files = "\*_side'):
        checked(cameras, {"parts_by": "name"})
    checked({name: each | {"files": f"*_{name}.*"} for name, each in cameras.items()}, {"parts_by": "name"})


def test_another_spelling_of_the_folder_or_of_the_names_is_no_way_round(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "link").symlink_to("in")
    for other, files in (("link", None), ("in/../in", None), ("in", "*.PNG")):
        side = {"source": f"{tmp_path}/{other}"} | ({"files": files} if files else {})
        with pytest.raises(UserError, match="watches the same folder"):
            checked(
                {"top": {"source": f"{tmp_path}/in", "files": "*.png"}, "side": side}, {"parts_by": "name"}
            )


def test_secrets_from_the_environment_and_in_headers_are_hidden(monkeypatch):
    monkeypatch.setenv("CAM_PW", "hunter2hunter2")
    monkeypatch.setenv("CAM_HOST", "camera.example")
    camera = {"source": "http://${CAM_HOST}/1", "restore_command": ["camctl", "-p", "${CAM_PW}"]}
    checked({"top": camera}, {"parts_by": "frame"})
    assert redact("camctl -p hunter2hunter2 camera.example") == "camctl -p *** camera.example"
    assert "abc123xyz" not in seal('headers = "Authorization: Bearer abc123xyz\\r\\n"')


def test_no_frame_may_be_skipped_where_each_is_a_part():
    camera = {"source": "/dev/video0", "triggered": True, "trigger_window": ["0ms", "50ms"]}
    with pytest.raises(UserError, match="every_nth_frame"):
        checked({"top": camera}, model={"every_nth_frame": 3})


def test_several_allowed_addresses_need_a_writer():
    cameras, plc = {"top": {"source": "/dev/video0", "fps": 20}}, {"modbus": "0.0.0.0:502"}
    with pytest.raises(UserError, match="writer = "):
        checked(cameras, plc=plc | {"allow_from": ["192.0.2.0/24"]})
    checked(cameras, plc=plc | {"allow_from": ["192.0.2.10"]})
