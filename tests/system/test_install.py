"""What `install` would do. Doing it is for tests/vm: nothing here changes the machine."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
import tomlkit
from packaging.requirements import Requirement

from edgeguard.cli.main import main
from edgeguard.config.loading import load_config
from edgeguard.deploy import installing, obstacles, secrets_file, unit
from edgeguard.deploy.account import Account
from edgeguard.deploy.rights import Rights, rights_for
from edgeguard.errors import UserError
from support.device import ROOT

PROGRAM, CONFIG = Path("/opt/edgeguard/bin/edgeguard"), Path("/etc/edgeguard/edgeguard.toml")
STRANGER = Account(uid=None)


@pytest.fixture
def public():
    """pytest's own folders are private, and in /tmp."""
    folder = Path(tempfile.mkdtemp(dir="/var/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A folder in place of the system's."""
    for module in (unit, installing):
        for name in ("UNIT_FILE", "SECRETS_FILE", "COMMAND_LINK"):
            monkeypatch.setattr(module, name, tmp_path / getattr(module, name).name)
    return tmp_path


def make(path, mode, text=None):
    path.mkdir() if text is None else path.write_text(text)
    path.chmod(mode)
    return path


def config_in(folder, model="model.onnx", source="sim:wafer"):
    text = f'[device]\nid = "a"\n[cameras.top]\nsource = "{source}"\nwidth = 64\nheight = 64\n'
    return make(folder / "line.toml", 0o644, f'{text}[[models]]\nname = "m"\npath = "{model}"\n# ${{UNUSED}}')


def test_the_unit_in_the_repository_is_the_one_that_install_writes():
    expected = unit.unit_text(PROGRAM, CONFIG, Path("/var/lib/edgeguard/line1"), Rights())
    assert (ROOT / "systemd/edgeguard.service").read_text() == expected


def test_a_state_folder_elsewhere_is_waited_for_and_writable_also_in_the_check():
    state_dir = Path("/mnt/一号 line")
    writable = 'ReadWritePaths=/tmp /var/tmp "/mnt/一号 line"'
    lines = unit.unit_text(PROGRAM, CONFIG, state_dir, Rights()).splitlines()
    assert f'RequiresMountsFor={PROGRAM} {CONFIG} "/mnt/一号 line"' in lines
    assert {writable, "User=edgeguard"} < set(unit.sandbox_settings(state_dir, Rights())) < set(lines)


@pytest.mark.parametrize("name", ["100%", "$HOME", "a\nUser=root", "it's"])
def test_a_path_that_systemd_would_misread_is_refused(name):
    with pytest.raises(UserError, match="would misread"):
        unit.unit_text(PROGRAM, Path("/etc", name), Path("/data"), Rights())


def test_a_dry_run_shows_steps_unit_and_obstacles_but_no_secret_and_changes_nothing(device):
    device.configure(mqtt={"url": "mqtt://127.0.0.1", "password": "${BROKER_PW}"})
    watched = (unit.UNIT_FILE, unit.SECRETS_FILE, unit.COMMAND_LINK, device.state_dir)
    before = list(map(os.path.lexists, watched))
    ended = device.cli("install", "--dry-run", env={"BROKER_PW": "hunter2"})
    assert "would load every model" in ended.stdout
    assert f'run "{device.path}"' in ended.stdout
    assert ended.returncode == 2 and f"could not read {device.path}" in ended.stderr
    assert "hunter2" not in ended.stdout + ended.stderr
    assert list(map(os.path.lexists, watched)) == before


def test_install_takes_the_installed_services_config_and_asks_if_there_is_none(device, monkeypatch, capsys):
    monkeypatch.setattr(unit, "UNIT_FILE", device.folder / "edgeguard.service")
    device.configure()
    assert main(["install", "--dry-run"]) == 2
    assert "name the config" in capsys.readouterr().err
    unit.UNIT_FILE.write_text(unit.unit_text(PROGRAM, device.path, Path("/data"), Rights()))
    main(["install", "--dry-run"])
    assert f'run "{device.path}"' in capsys.readouterr().out


def test_the_folder_or_file_that_keeps_the_service_out_is_named(public):
    home = make(public / "home", 0o750)
    model = make(home / "model.onnx", 0o644, "")
    (public / "link.onnx").symlink_to(model)

    def found(account, name):
        return list(obstacles.config_obstacles(account, load_config(config_in(public, name))))

    assert f"as {home} is drwxr-x---" in found(STRANGER, "home/model.onnx")[0]
    assert f"as {home} is drwxr-x---" in found(STRANGER, "link.onnx")[0]
    assert found(STRANGER, "absent.onnx") == [f"{public}/absent.onnx does not exist"]
    member = Account(None, frozenset([home.stat().st_gid]))
    assert found(member, "link.onnx") == []
    model.chmod(0o600)
    assert "as it is -rw-------" in found(member, "home/model.onnx")[0]


def with_tables(path, text):
    path.write_text(f"{path.read_text()}\n{text}")
    return load_config(path)


def test_every_products_models_and_samples_must_be_readable(public):
    make(public / "model.onnx", 0o644, "")
    other = make(public / "b.onnx", 0o600, "")
    picture = make(make(make(public / "samples", 0o755) / "good", 0o755) / "a.png", 0o600, "")
    products = """[products.a]
[products.b]
cameras.top.samples = "samples"
models = [{ name = "b", path = "b.onnx" }]"""
    first, second = obstacles.config_obstacles(STRANGER, with_tables(config_in(public), products))
    assert f"could not read {picture}" in first and f"could not read {other}" in second


def test_the_unit_lets_a_watched_folder_be_tidied_and_a_low_port_be_served(public):
    inbox = make(public / "in box", 0o755)

    def granted(text):
        rights = rights_for(with_tables(config_in(public, source=inbox), text))
        settings = dict(line.split("=", 1) for line in unit.sandbox_settings(Path("/data"), rights))
        assert settings["AmbientCapabilities"] == settings["CapabilityBoundingSet"]
        writable = settings["ReadWritePaths"].removeprefix("/tmp /var/tmp /data").strip()
        return writable, settings["AmbientCapabilities"], list(obstacles.folder_obstacles(STRANGER, rights))

    plc = '[station]\nparts_by = "trigger"\ndeadline = "1s"\n[plc]\nmodbus = "127.0.0.1:{}"'
    assert granted(plc.format(5020)) == ("", "CAP_LEASE", [])
    assert granted(plc.format(502))[1] == "CAP_LEASE CAP_NET_BIND_SERVICE"
    tidied = '[products.a]\n[products.b.cameras.top]\nafter = "{}"\nmove_to = "{}"'
    for mode in (0o755, 0o1777):
        inbox.chmod(mode)
        assert "could not move or delete" in granted(tidied.format("delete", "done"))[2][0]
    inbox.chmod(0o777)
    assert granted(tidied.format("move", "done")) == (f'"-{inbox}"', "CAP_LEASE", [])
    assert granted(tidied.format("move", "../done"))[0] == f'"-{inbox}" -{public}/done'
    inbox.rmdir()
    assert "does not exist" in granted(tidied.format("delete", "done"))[2][0]


def test_the_helpers_that_run_as_root_are_there_only_while_the_config_asks(machine):
    def helper_steps(text):
        installation = installing.Installation(with_tables(config_in(machine), text).path)
        steps = [
            step for step in installation.steps(checks=False) if re.search("-argus|-tegrastats", step.words)
        ]
        return steps, installation.unit

    assert helper_steps("")[0] == []
    both = "[telemetry]\nroot_tegrastats = true\n[products.a.cameras.top]\nrestart_argus = true"
    steps, text = helper_steps(both)
    assert len(steps) == 4 and "Wants=edgeguard-argus.socket edgeguard-tegrastats.socket" in text
    for step in steps:
        step.take()
    assert helper_steps(both)[0] == []
    [step], _ = helper_steps("[telemetry]\nroot_tegrastats = true")
    assert step.words == "stop and remove edgeguard-argus.socket"


def test_only_a_state_folder_of_edgeguards_own_is_taken_over(public):
    def found(path=public):
        return "".join(obstacles.state_obstacles(STRANGER, path))

    assert found() == found(public / "new/state") == ""
    (public / "models").mkdir()
    assert "not edgeguard's" in found()
    for name in ("edgeguard.db", "parts.db-wal", "images.db", "plc.state", "part_pictures", "sparkplug.json"):
        (public / name).touch()
    assert found() == ""
    (public / "thesis.pdf").touch()
    assert "not edgeguard's" in found()
    assert "is not a folder" in found(public / "thesis.pdf")
    assert "emptied at boot" in found(Path("/run/edgeguard-state"))


def test_secrets_are_added_once_and_those_already_there_are_kept(tmp_path):
    file = load_config(config_in(tmp_path, source="rtsp://${A}:${B}@${C}/"), needs_secrets=False)
    names, awkward = secrets_file.names_used(file), "a \"b\" $c `d` \\n 'e' #é"
    assert names == ["A", "B", "C"]
    environment = {"A": "from the shell", "B": awkward, "OTHER": "x"}
    text = secrets_file.completed("A = 'mine$\\'\nBARE=one\\ two  ", names, environment)
    assert secrets_file.parse(text) == {"A": "mine$\\", "BARE": "one two", "B": awkward}
    assert text.endswith("#C=''\n")
    assert secrets_file.completed(text, names, environment) == text


def test_what_is_in_place_needs_no_step_and_the_check_comes_before_the_unit(machine):
    def planned():
        return installing.Installation(config_in(machine)).steps(checks=True)

    def files_written(steps):
        return [step for step in steps if step.words.startswith((f"write {machine}", f"link {machine}"))]

    steps = planned()
    secrets, unit_file, link = files_written(steps)
    assert "load every model" in steps[steps.index(unit_file) - 1].words
    assert installing.removal_steps() == []
    for step in (secrets, unit_file, link):
        step.take()
    assert (machine / "secrets.env").stat().st_mode & 0o777 == 0o600
    assert files_written(planned()) == []
    removed = [step.words for step in installing.removal_steps() if step.words.startswith("remove")]
    assert removed == [f"remove {machine}/edgeguard", f"remove {machine}/edgeguard.service"]


def test_a_unit_written_by_hand_is_neither_replaced_nor_removed(machine):
    (machine / "edgeguard.service").write_text("[Service]\nExecStart=/bin/true\n")
    with pytest.raises(UserError, match="move it away"):
        installing.Installation(config_in(machine)).steps(checks=True)
    with pytest.raises(UserError, match="move it away"):
        installing.removal_steps()


@pytest.mark.parametrize("kernel", ["5.15.148-tegra", "6.8.12-rt-tegra", "6.1.0-18-amd64"])
def test_a_jetson_keeps_its_opencv_and_onnxruntime_and_gets_no_numpy_2(kernel):
    lines = tomlkit.parse((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [
        each
        for each in map(Requirement, lines)
        if each.marker is None or each.marker.evaluate({"platform_release": kernel})
    ]
    shadowing = [each for each in wanted if each.name.startswith(("opencv", "onnxruntime"))]
    takes_numpy_2 = all("2.0" in each.specifier for each in wanted if each.name == "numpy")
    assert (len(shadowing), takes_numpy_2) == ((0, False) if "tegra" in kernel else (2, True))
