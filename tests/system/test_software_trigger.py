"""edgeguard fires a snapshot URL and a plug-in, in a real service. GigE is in test_camera_gige.py."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest

from edgeguard.store.parts import records
from edgeguard.store.parts.database import reading
from support.camera_plugins import camera_table, picture_of_part
from support.cell import conveyor_model
from support.waiting import wait_for

STATION = {"parts_by": "trigger", "deadline": "2s"}


@pytest.fixture
def snapshot_url(tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(cv2.imencode(".png", picture_of_part(tmp_path / "part"))[1].tobytes())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/snapshot.png"
        server.shutdown()


def plug_in(tmp_path, **options):
    options["part_file"] = str(tmp_path / "part")
    return camera_table(
        "plugin:support.camera_plugins:Fired", 160, 96, software_trigger=True, options=options
    )


def put_through(device, tmp_path, part_id, look):
    (tmp_path / "part").write_text(look)
    assert device.command("trigger", part_id=part_id)["ok"]

    def record():
        with reading(device.state_dir) as database:
            return next((each for each in records.find(database) if each["part_id"] == part_id), None)

    return (found := wait_for(record, lambda: device.log))["reason"] or found["verdict"]


def test_each_trigger_takes_one_picture_with_each_kind_of_camera(device, tmp_path, snapshot_url):
    (tmp_path / "part").write_text("good")
    cameras = {"top": camera_table(snapshot_url, 160, 96, software_trigger=True), "side": plug_in(tmp_path)}
    device.start(cameras=cameras, models=[conveyor_model("model")], station=STATION).wait_status(
        state="healthy"
    )
    assert device.results == []

    looks = ["good", "bad", "good", "good", "bad"]
    verdicts = [put_through(device, tmp_path, f"SN{number}", look) for number, look in enumerate(looks)]

    assert verdicts == [{"good": "pass", "bad": "fail"}[look] for look in looks]
    wait_for(lambda: len(device.results) == 2 * len(looks))

    for look, said in (("bad", "The part has failed."), ("good", "The part has passed.")):
        (tmp_path / "part").write_text(look)
        assert device.cli("ctl", "trigger", "wait=true").stdout.strip() == said
    reply = device.command("trigger", wait=True, part_id="SN9")
    assert (reply["data"]["part_id"], reply["data"]["verdict"]) == ("SN9", "pass")


def test_a_camera_that_runs_freely_all_the_same_passes_no_part_and_says_why(device, tmp_path):
    (tmp_path / "part").write_text("good")
    cameras = {"top": plug_in(tmp_path, every_s=0.1)}
    device.start(cameras=cameras, models=[conveyor_model("model")], station=STATION)
    device.wait_results(2, reason="between_parts")

    assert {put_through(device, tmp_path, f"SN{number}", "good") for number in range(5)} == {"out_of_step"}
    assert "did not ask for" in device.wait_event("alarm", reason="out_of_step")["message"]


def test_a_camera_that_ignores_a_trigger_is_opened_again(device, tmp_path):
    device.start(cameras={"top": plug_in(tmp_path)}, models=[conveyor_model("model")], station=STATION)
    device.wait_status(state="healthy")

    assert put_through(device, tmp_path, "SN1", "unseen") == "missing_frame"
    assert "sent no picture" in device.wait_event("camera_lost")["message"]
    device.wait_event("camera_back")
    assert put_through(device, tmp_path, "SN2", "good") == "pass"


@pytest.mark.parametrize(
    ("source", "keys", "station", "cause"),
    [
        ("rtsp://127.0.0.1:1/a", {"software_trigger": True}, STATION, "works only for GigE"),
        ("rtsp://127.0.0.1:1/a", {"triggered": True}, None, "comes only when the next begins"),
        ("http://127.0.0.1:1/a.jpg", {"software_trigger": True}, None, "nothing would fire this camera"),
    ],
)
def test_a_trigger_that_cannot_work_is_refused(device, source, keys, station, cause):
    lines = [
        f'[cameras.top]\nsource = "{source}"\nwidth = 160\nheight = 96',
        *(f"{key} = true" for key in keys),
    ]
    lines += ['[[models]]\nname = "a"\ndetector = "edgeguard_sim.conveyor:load"\nlabels = ["dent"]']
    device.path.write_text(
        "\n".join(['device.id = "line1"', *lines, '[station]\nparts_by = "trigger"' if station else ""])
    )
    done = device.cli("check")
    assert done.returncode == 2 and cause in done.stderr, done.stderr
