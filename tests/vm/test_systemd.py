"""One device's life under real systemd, from install to undo. Each test goes on from the one before."""

import json
import re
import shlex
import time
from datetime import datetime

import pytest
import tomlkit

from support.waiting import wait_for
from support.wheels import REPOSITORY
from vm.guest import WAIT_S

pytestmark = pytest.mark.timeout(2400)

CONFIG, SECRETS = "/etc/edgeguard/edgeguard.toml", "/etc/edgeguard/secrets.env"
UNIT, STATE = "/etc/systemd/system/edgeguard.service", "/var/lib/edgeguard/line1"
INSTALL = f"/opt/edgeguard/bin/edgeguard install {CONFIG}"
FAULTS = "/etc/edgeguard/faults.json"
JOURNAL = "journalctl --unit edgeguard --lines 60 --no-pager"
PASSWORD = "p@ss \"w\" $HOME `o` \\r 'd' #é"

# What a Jetson has: device nodes for the groups video and render, two daemons' sockets, and tegrastats.
LIKE_A_JETSON = """
modprobe vivid n_devs=1 node_types=0x1 num_inputs=1 input_types=0; modprobe vgem; udevadm settle
groupadd --system jtop
systemd-run --quiet --socket-property ListenStream=/tmp/argus_socket sleep infinity
systemd-run --quiet --socket-property ListenStream=/run/jtop.sock \
    --socket-property SocketGroup=jtop --socket-property SocketMode=0660 sleep infinity
/opt/edgeguard/bin/python -c 'from edgeguard_sim.tegrastats import Path, install; install(Path("/usr/bin"))'
sysctl --quiet kernel.yama.ptrace_scope=1
install -d -m 777 /srv/open-to-all
useradd --create-home visitor
install -D -m 644 -t /etc/edgeguard /opt/edgeguard/lib/python3*/site-packages/edgeguard_models/*.onnx
"""


def configure(guest, path=CONFIG, light="wafer_light.onnx", **device):
    options = {"control_file": FAULTS, "report_to": f"{device.get('state_dir', STATE)}/probe.json"}
    camera = {"source": "sim:wafer", "width": 160, "height": 90, "fps": 2, "stall_after": "30s"}
    tables = {
        "device": {"id": "line1", **device},
        "cameras": {"top": camera},
        "models": [
            {"name": "heavy", "detector": "vm.guest_probe:load", "options": options},
            {"name": "light", "path": light},
        ],
        "inference": {"max_frame_age": "10s", "timeout": "2m"},
        "telemetry": {"source": "tegrastats", "every": "5s"},
        "revisions": {"probation": "10s", "blind_for": "2m"},
        # No broker is there.
        "mqtt": {"url": "mqtt://127.0.0.1", "username": "line1", "password": "${CAM_PW}"},
    }
    guest.write(path, tomlkit.dumps(tables))


def unit(guest, name):
    return guest.run(f"systemctl show edgeguard --value --property {name}")


def ask(guest, command, user="root"):
    asking = f"sudo -u {user} edgeguard {command} {CONFIG} --json"
    lines = guest.run(f"{asking} || {{ {JOURNAL}; false; }}").splitlines()
    return [json.loads(line) for line in lines]


def until(guest, condition, what):
    def after_a_pause():
        time.sleep(2)  # asking costs the guest dearly
        return condition()

    return wait_for(after_a_pause, lambda: f"{what}\n{guest.run(JOURNAL)}", WAIT_S)


def healthy(guest, condition=lambda status: True):
    def found():
        if unit(guest, "StatusText").startswith("healthy: "):
            (status,) = ask(guest, "status")
            return status["inspecting"] and condition(status) and status
        return None

    return until(guest, found, "healthy")


def refusal(guest, command):
    ended = guest.attempt(command)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr, ended
    return ended.stderr


def test_install_refuses_what_would_not_run_and_a_dry_run_changes_nothing(guest, release):
    assert guest.run("systemctl --version").split()[1] == str(release.systemd)
    assert guest.run("cat /proc/1/comm") == "systemd"
    guest.run(LIKE_A_JETSON)
    configure(guest)
    configure(guest, "/root/line.toml", light="/etc/edgeguard/wafer_light.onnx")
    assert "needs root" in refusal(guest, f"sudo -u visitor {INSTALL}")
    assert "/root is drwx------" in refusal(guest, INSTALL.replace(CONFIG, "/root/line.toml"))
    assert "would add edgeguard to the groups video,render,jtop" in guest.run(
        f"sudo -u visitor {INSTALL} --dry-run"
    )
    assert guest.attempt(f"id edgeguard || ls {SECRETS} || ls {STATE}").returncode != 0

    assert f"Set it in {SECRETS}" in refusal(guest, INSTALL)
    # The plug-in is not yet on the service's import path, whatever the shell's is.
    said = refusal(guest, f"PYTHONPATH=/opt/tests CAM_PW={shlex.quote(PASSWORD)} {INSTALL}")
    assert "models[0].detector" in said
    assert unit(guest, "LoadState") == "not-found"


def test_install_starts_a_service_that_is_ready_and_says_how_it_is(guest):
    guest.run(f"echo PYTHONPATH=/opt/tests >> {SECRETS}")
    said = guest.run(f"umask 077; {INSTALL}")
    print(said)
    assert re.search(r"(?m)^heavy: .*\nlight: .*\(cpu\)", said)
    assert (unit(guest, "SubState"), unit(guest, "UnitFileState")) == ("running", "enabled")
    assert guest.run(f"cat {UNIT}") == (REPOSITORY / "systemd/edgeguard.service").read_text().strip()
    assert healthy(guest)["model"] == "heavy"
    print(guest.run("systemctl status edgeguard --no-pager --full"))


def test_installing_again_leaves_the_service_running(guest):
    pid = unit(guest, "MainPID")
    guest.run(f"touch {STATE}/left-by-root")
    assert "write" not in guest.run(f"{INSTALL} --skip-check")
    assert unit(guest, "MainPID") == pid
    assert guest.run(f"find {STATE} ! -user edgeguard") == ""


def test_systemd_finds_no_fault_in_the_unit(guest):
    assert guest.run("systemd-analyze verify edgeguard.service 2>&1") == ""
    # 0 is the tightest, and 10 the loosest.
    said = guest.run("systemd-analyze security edgeguard.service").splitlines()[-1]
    print(said)
    assert float(re.search(r"\d+\.\d", said)[0]) <= 3.0


def test_the_sandbox_lets_through_what_is_needed(guest):
    needed = dict.fromkeys(["camera", "gpu", "argus", "jtop", "network", "cache"], "ok")
    refused = {"write elsewhere": "EROFS", "secrets file": "EACCES"}
    assert json.loads(guest.run(f"cat {STATE}/probe.json")) == needed | refused | {"secret": PASSWORD}
    status = healthy(guest, lambda status: status["metrics"]["temp_c"] is not None)  # through a pty
    assert status["clock_synced"] is False  # and not None, as when adjtimex is forbidden


def test_py_spy_can_read_the_worker(guest):
    said = guest.run(f"edgeguard ctl {CONFIG} profile")
    until(guest, lambda: guest.run(f"find {STATE} -name '*.svg'"), f"a flame graph; {said}")


def test_reload_applies_an_edited_config_in_the_same_process(guest):
    pid, revision = unit(guest, "MainPID"), healthy(guest)["config_revision"]
    configure(guest, product="wafer-300")
    guest.run("systemctl reload edgeguard")
    assert healthy(guest, lambda status: status["product"] == "wafer-300")["config_revision"] != revision
    assert unit(guest, "MainPID") == pid


def test_root_has_the_secrets_and_leaves_nothing_that_the_service_cannot_use(guest):
    guest.run(f"mkdir {STATE}/engines")  # as a TensorRT build would
    for command in ("status", "events", "coverage", "history", "pin", "apply"):
        print(guest.run(f"umask 077; sudo edgeguard {command} {CONFIG}")[-500:])
        assert guest.run(f"find {STATE} ! -user edgeguard") == "", command
    guest.run("sudo -u edgeguard cat /etc/edgeguard/edgeguard.lock")


def test_a_member_of_the_group_needs_no_sudo_and_others_are_told_why_not(guest):
    assert "try sudo" in guest.attempt(f"sudo -u visitor edgeguard status {CONFIG}").stderr
    guest.run("usermod --append --groups edgeguard visitor")
    assert ask(guest, "status", "visitor")[0]["device"] == "line1"
    assert "started" in [event["kind"] for event in ask(guest, "events", "visitor")]


def test_the_watchdog_restarts_a_frozen_supervisor(guest):
    before, pid = healthy(guest), unit(guest, "MainPID")
    assert unit(guest, "NRestarts") == "0"
    guest.run(f"kill -STOP {pid}")
    until(guest, lambda: unit(guest, "MainPID") not in (pid, "0"), "a new supervisor")
    assert healthy(guest)["run_id"] != before["run_id"]
    journal = guest.run("journalctl --unit edgeguard --output cat")
    assert "Watchdog timeout" in journal and "most recent call first" in journal
    assert guest.attempt(f"kill -0 {before['worker_pid']}").returncode != 0


def test_when_memory_runs_out_the_worker_is_killed_and_the_unit_goes_on(guest):
    worker, pid = healthy(guest)["worker_pid"], unit(guest, "MainPID")
    assert guest.run(f"cat /proc/{{{pid},{worker}}}/oom_score_adj").split() == ["-900", "1000"]
    locked_kb = guest.run(f"awk '/^Locked/ {{print $2}}' /proc/{{{pid},{worker}}}/smaps_rollup").split()
    print(f"locked: {locked_kb} kB")
    assert int(locked_kb[0]) > 10_000 and locked_kb[1] == "0"
    began_s = guest.run("date +%s")
    # Many times the worker's size, so that only the scores can make the kernel pass it over.
    # The spare process has the worker's score, and may go first.
    hog = f"import os\nheld = []\nwhile os.path.exists('/proc/{worker}/exe'): held.append(b'1' * 2**21)"
    guest.attempt(f"python3 -c {shlex.quote(hog)}")
    journal = guest.run(f"journalctl --unit edgeguard --since @{began_s} --no-pager")
    print(journal)
    # The playbook may have replaced the worker as memory ran short, so its score names it, and not its id.
    scores = re.findall(r"Out of memory: Killed process .* oom_score_adj:(\S+)", guest.run("dmesg"))
    assert scores[0] == "1000" and "-900" not in scores, journal
    healthy(guest, lambda status: status["worker_pid"] != worker)
    assert unit(guest, "MainPID") == pid, journal


def test_after_a_power_cut_it_inspects_again_with_the_blind_spell_on_record(guest):
    events = [event["id"] for event in ask(guest, "events")]
    cut_s = float(guest.run("date +%s.%N"))
    guest.cut_power()
    guest.power_on()
    booted_s = float(guest.run("date +%s.%N"))
    healthy(guest)
    assert [event["id"] for event in ask(guest, "events")][: len(events)] == events
    print(guest.run(f"edgeguard coverage {CONFIG}; edgeguard events {CONFIG} | tail -5"))
    (coverage,) = ask(guest, "coverage")

    def verdicts(from_s, to_s):
        return {
            stretch["verdict"]
            for stretch in coverage["stretches"]
            if from_s - stretch["duration_s"] < datetime.fromisoformat(stretch["from_ts"]).timestamp() < to_s
        }

    assert "inspected" in verdicts(0, cut_s)
    assert set() < verdicts(cut_s + 2, booted_s) <= {"blind", "unknown"}
    assert "inspected" in verdicts(booted_s, float("inf"))


def test_the_root_helpers_and_a_watched_folder_work_from_inside_the_sandbox(guest):
    guest.run("systemd-run --quiet --unit nvargus-daemon sleep infinity; install -d -o edgeguard /srv/inbox")
    guest.run("systemctl set-environment PYTHONUNBUFFERED=1")  # stdbuf does nothing for the stand-in.
    tables = tomlkit.parse(guest.run(f"cat {CONFIG}"))
    tables["telemetry"]["root_tegrastats"] = True
    tables["cameras"]["top"]["restart_argus"] = True
    tables["cameras"]["inbox"] = {"source": "/srv/inbox", "width": 160, "height": 90, "after": "move"}
    guest.write(CONFIG, tomlkit.dumps(tables))
    guest.run(f"{INSTALL} --skip-check")
    healthy(guest, lambda status: "inbox" in status["cameras"])
    find_helper = "pgrep -u root -f '[t]egrastats .*--interval 500$'"
    until(guest, lambda: guest.attempt(find_helper).stdout, "tegrastats as root")

    draw = "import cv2, numpy; cv2.imwrite('/srv/inbox/a.png', numpy.full((90, 160), 99, 'uint8'))"
    guest.run(f'/opt/edgeguard/bin/python -c "{draw}"')
    until(guest, lambda: guest.run("find /srv/inbox -path '*/done/a.png'"), "the image to be moved")

    ask_for_restart = "from edgeguard.service.machine import ask_to_restart_argus as ask; print(ask())"
    daemon_pid = "systemctl show nvargus-daemon --value --property MainPID"
    before = guest.run(daemon_pid)
    assert "denied" in guest.run(f"sudo -u nobody /opt/edgeguard/bin/python -c '{ask_for_restart}'")
    assert guest.run(f"sudo -u edgeguard /opt/edgeguard/bin/python -c '{ask_for_restart}'") == "None"
    until(guest, lambda: guest.run(daemon_pid) not in (before, "0"), "nvargus-daemon to be restarted")


def test_a_slow_load_outlasts_the_start_time_out_with_the_state_on_another_disk(guest):
    assert unit(guest, "TimeoutStartUSec") == "1min 30s"
    state_dir = "/mnt/line disk/state"
    guest.run("mkdir '/mnt/line disk'; mount -t tmpfs -o mode=755 none '/mnt/line disk'")
    guest.run("rm -f /etc/edgeguard/edgeguard.lock")
    configure(guest, state_dir=state_dir)
    guest.write(FAULTS, '{"load_ms": 100000}')
    assert "restart the service" in guest.run(INSTALL, timeout_s=2 * WAIT_S)
    started_us, ready_us = (
        int(unit(guest, f"{name}TimestampMonotonic")) for name in ("ExecMainStart", "ActiveEnter")
    )
    assert ready_us - started_us > 100e6 and unit(guest, "NRestarts") == "0"
    healthy(guest)
    guest.run(f"test -S '{state_dir}/control.sock'")


def test_undo_removes_the_service_and_keeps_the_data(guest):
    print(guest.run(f"{INSTALL} --undo"))
    assert unit(guest, "LoadState") == "not-found"
    assert guest.run("find /etc/systemd /usr/local/bin -name '*edgeguard*'; pgrep -u edgeguard || true") == ""
    guest.run(f"ls {CONFIG} {SECRETS} {STATE}/edgeguard.db")
    for user in ("visitor", "root"):
        assert "stopped" in guest.run(
            f"sudo -u {user} /opt/edgeguard/bin/edgeguard events {CONFIG} | tail -1"
        )
    assert guest.run("find '/mnt/line disk/state' ! -user edgeguard") == ""
    assert "not installed" in guest.run(f"{INSTALL} --undo")
