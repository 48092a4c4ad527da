"""`edgeguard init`, with real cameras and models."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgeguard.cli.main import main
from edgeguard.config.loading import load_config
from edgeguard.modelspec import Preprocess
from edgeguard.setup.draft import latency_limit_ms, memory_limits
from support.camera_plugins import encoded
from support.device import EDGEGUARD, ROOT
from support.onnx_models import constant_model, spot_classifier
from support.waiting import free_port

LIGHT = ROOT / "models/wafer_light.onnx"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "一号 line").mkdir()
    shutil.copy(LIGHT, folder / 'my "light".onnx')
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return folder


def test_on_a_terminal_it_asks_and_what_it_writes_runs(folder):
    (folder / "shots").mkdir()
    (folder / "shots/1.png").write_bytes(encoded(100, size=(352, 288)))
    ours, theirs = os.openpty()
    os.write(ours, b'shots\nmy "light".onnx\n\n')
    done = subprocess.run(
        [*EDGEGUARD, "init", "--id", "line 3"], stdin=theirs, capture_output=True, text=True
    )
    os.close(ours), os.close(theirs)
    assert done.returncode == 0 and "The camera gives 352×288" in done.stdout, done.stderr

    moved = folder.rename(folder.with_name("moved"))
    config = load_config(moved / "edgeguard.toml").config
    (camera,), (model,) = config.cameras.values(), config.models
    assert (config.device.id, camera.source, camera.width, camera.fps) == (
        "line 3",
        f"{moved}/shots",
        352,
        None,
    )
    assert (model.name, model.path) == ('my "light"', moved / 'my "light".onnx')
    assert camera.subfolders and "on_bad_picture" not in camera.model_fields_set and config.station is None
    assert config.playbook.overload.missed_above == 0.01
    assert "edgeguard pin" in done.stdout and "TensorRT" not in done.stdout
    memory = config.playbook.memory
    assert 300e6 < memory.restart_above_bytes < memory.alert_above_bytes
    assert config.playbook.latency.p95_above_s >= 0.02


def test_a_classifier_on_a_folder_that_is_empty_at_first(folder, capsys):
    (folder / "shots/today").mkdir(parents=True)
    constant_model(
        folder / "sorter.onnx", np.zeros(2), input_shape=(1, 3, 64, 64), metadata={"names": ["ok", "chip"]}
    )
    command = ["init", "--camera", "shots", "--triggered", "--model", "sorter.onnx"]
    assert main(command) == 2
    assert "holds no images" in capsys.readouterr().err
    (folder / "shots/today/1.png").write_bytes(encoded(100, size=(1600, 288)))
    assert main(command) == 2
    assert "Give --good-labels" in capsys.readouterr().err
    assert main([*command, "--good-labels", "ok"]) == 2
    assert "Give --input, or --samples" in capsys.readouterr().err
    command += ["--input=-1..1", "--bgr"]
    assert main([*command, "--good-labels", "ok", "--region", "1000,0,1600,288", "--tile", "200"]) == 0
    assert "shrunk 3.1 times" in capsys.readouterr().out
    config = load_config(folder / "edgeguard.toml").config
    assert (config.models[0].good_labels, config.cameras["main"].region) == (["ok"], (1000, 0, 1600, 288))
    assert config.models[0].preprocess.spec() == Preprocess("bgr", (127.5,) * 3, (127.5,) * 3)


def sorter_with_samples(folder, gain, bias):
    """A bad sample has one white spot."""
    for kind in ("good", "bad"):
        (folder / "known" / kind).mkdir(parents=True)
        for number in range(3):
            picture = np.full((64, 64, 3), 100 + 20 * number, np.uint8)
            picture[9:12, 9:12] = 250 if kind == "bad" else 90
            cv2.imwrite(str(folder / f"known/{kind}/{number}.png"), picture)
    spot_classifier(folder / "sorter.onnx", gain, bias, ["Sigmoid"], classes=1)
    return ["init", "--camera", "known/good", "--model", "sorter.onnx", "--samples", "known"]


def test_the_usual_inputs_are_tried_and_the_one_that_separates_the_samples_is_written(folder, capsys):
    assert main([*sorter_with_samples(folder, 0.2, -40), "--good-labels", "0"]) == 0
    assert "RGB with levels from 0 to 1: 3 of 3 bad samples pass" in capsys.readouterr().out
    config = load_config(folder / "edgeguard.toml").config
    assert config.models[0].preprocess.spec() == Preprocess("rgb", (0, 0, 0), (1, 1, 1))
    assert config.cameras["main"].samples == folder / "known"
    assert (
        "# 0 of 3 bad samples pass, and 0 of 3 good samples fail" in (folder / "edgeguard.toml").read_text()
    )


def test_nothing_is_written_for_a_model_that_the_samples_do_not_bear_out(folder, capsys):
    command = sorter_with_samples(folder, 0.2, -40)
    assert main([*command, "--good-labels", "1"]) == 2
    assert "no usual input makes sorter separate" in capsys.readouterr().err
    assert main([*command, "--good-labels", "0", "--input", "0..1"]) == 2
    assert "passes every bad sample" in capsys.readouterr().err
    shutil.rmtree(folder / "known/bad")
    assert main([*command, "--good-labels", "0"]) == 2
    assert "need both good and bad pictures" in capsys.readouterr().err
    assert not (folder / "edgeguard.toml").exists()


def test_a_folder_of_twelve_bit_pictures_needs_its_depth(folder, capsys):
    (folder / "shots").mkdir()
    cv2.imwrite(str(folder / "shots/1.tif"), np.full((64, 64), 3000, np.uint16))
    command = ["init", "--camera", "shots", "--model", str(LIGHT)]
    assert main(command) == 2
    assert re.search(r"probably 12.*\n.*Give --bit-depth", capsys.readouterr().err)
    assert main([*command, "--bit-depth", "12", "--parts", "name"]) == 0
    config = load_config(folder / "edgeguard.toml").config
    assert (config.cameras["main"].bit_depth, config.station.parts_by, config.plc) == (12, "name", None)


def test_a_station_with_a_plc_is_written_once_all_that_it_needs_is_given(folder, capsys):
    command = ["init", "--camera", "sim:wafer", "--triggered", "--model", str(LIGHT), "--plc", "0.0.0.0:5020"]
    for asked, flags in (
        ("Give --plc-address", ["--plc-address", "192.0.2.10"]),
        ("Give --deadline", ["--deadline", "200ms"]),
        ("Give --trigger-window", ["--trigger-window=0,200ms"]),
        ("should end before station.deadline", ["--trigger-window=-20ms,80ms"]),
    ):
        assert main(command) == 2 and asked in capsys.readouterr().err
        command += flags
    assert main(command) == 0
    config = load_config(folder / "edgeguard.toml").config
    assert (config.station.parts_by, config.station.deadline_s) == ("trigger", 0.2)
    assert (config.plc.allow_from, config.cameras["main"].trigger_window_s) == (["192.0.2.10"], (-0.02, 0.08))


def test_each_camera_gets_a_table_and_its_own_password(folder, capsys, monkeypatch):
    for name, size in (("shots", (352, 288)), ("a=b", (640, 360))):
        (folder / name).mkdir()
        (folder / name / "1.png").write_bytes(encoded(100, size=size))
    command = ["init", "--model", str(LIGHT), "--force"]
    assert main([*command, "--camera", "上=shots", "--camera", "a=b"]) == 0
    cameras = load_config(folder / "edgeguard.toml").config.cameras
    assert {name: (Path(each.source).name, each.width) for name, each in cameras.items()} == {
        "上": ("shots", 352),
        "camera2": ("a=b", 640),
    }

    sources = [f"rtsp://u:Yw3{number}@127.0.0.1:{free_port()}/a?b=c" for number in (1, 2)]
    for number in (1, 2):
        monkeypatch.setenv(f"CAMERA{number}_PASSWORD", "")  # so that what init sets is undone
    assert main([*command, "--size", "64", "--camera", f"top={sources[0]}", "--camera", sources[1]]) == 0
    assert "Yw3" not in capsys.readouterr().out + (folder / "edgeguard.toml").read_text()
    assert [each.source for each in load_config(folder / "edgeguard.toml").config.cameras.values()] == sources


def test_passwords_stay_out_and_only_force_overwrites(folder, capsys, monkeypatch):
    for name in ("CAMERA_PASSWORD", "MQTT_PASSWORD"):
        monkeypatch.setenv(name, "")  # so that what init sets is undone
    (path := folder / "line.toml").write_text("mine")
    address = f"127.0.0.1:{free_port()}"
    command = ["init", "line.toml", "--model", str(LIGHT), "--camera", f"rtsp://u:Yw3%21p@ss@{address}/a"]
    command += ["--mqtt", f"mqtt://u:Yw3other@{address}", "--fps", "4"]
    assert main(command) == 2
    assert main([*command, "--force"]) == 2  # the camera is not there to give its size
    assert path.read_text() == "mine"
    assert main([*command, "--force", "--size", "640x360"]) == 0

    said = capsys.readouterr()
    assert "give --force" in said.err and "give --size" in said.err and "set CAMERA_PASSWORD" in said.out
    assert "Yw3" not in said.out + said.err + path.read_text()
    monkeypatch.setenv("CAMERA_PASSWORD", "new")
    config = load_config(path).config
    assert config.cameras["main"].source == f"rtsp://u:new@{address}/a"
    assert config.playbook.latency.p95_above_s >= 1 / 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--camera is required"),
        (["--camera", "sim:wafer"], "--model is required"),
        (["--camera", "sim:wafer", "--model", "a.onnx", "--id", "a/b"], "edgeguard: device.id: is part of"),
        (["--camera", "sim:wafer", "--triggered", "--model", "absent.onnx"], "does not exist"),
        (["--camera", "a=sim:wafer", "--camera", "a=x", "--model", "m"], 'two cameras have the name "a"'),
        (["--camera", "sim:wafer", "--model", "m", "--deadline", "1s"], "--deadline needs --parts"),
        (["--camera", "a=x", "--camera", "b=y", "--model", "m", "--samples", "s"], "NAME=FOLDER"),
        (["absent/line.toml", "--camera", "sim:wafer"], "absent does not exist"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(folder, capsys, arguments, cause):
    assert main(["init", *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert len(list(folder.iterdir())) == 1


def test_the_proposed_limits():
    assert latency_limit_ms(35, 30) == 70
    assert latency_limit_ms(8, 30) == 34  # until then it keeps up with the camera
    assert (latency_limit_ms(2, None), latency_limit_ms(617, None)) == (20, 1300)
    assert memory_limits(1_200_000_000, 8_000_000_000, 200_000_000) == (2400, 2900)
    cramped = memory_limits(1_200_000_000, 3_500_000_000, 200_000_000)
    assert 1500 < cramped.restart_above_mb <= 3500 - 1200 - 200
    assert memory_limits(1_200_000_000, 1_500_000_000, 200_000_000).restart_above_mb == 1600
