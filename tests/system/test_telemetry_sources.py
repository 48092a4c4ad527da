"""The sampler against sources that answer, die, hang and print rubbish."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pytest

from edgeguard.telemetry import nvml
from edgeguard.telemetry.sampler import Sampler
from edgeguard.telemetry.source import Pace, SourceError, SourceThread
from edgeguard_sim import jtop_service
from edgeguard_sim import tegrastats as stand_in

EVERY_S = 0.1


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def reading_with(sampler, gpu_percent, worker_pid=None):
    return eventually(lambda: (r := sampler.latest(worker_pid)).gpu_percent == gpu_percent and r)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def root(monkeypatch):
    """An empty device, first on PATH. Not tmp_path, which can be too long for a socket's name."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        stand_in.install(Path(folder))
        stand_in.tell(Path(folder), gpu_percent=42)
        yield Path(folder)


@pytest.fixture
def start(root):
    samplers = []

    def start(source):
        samplers.append(Sampler(source, EVERY_S, root / "not/yet/made", root=root))
        samplers[-1].start()
        return samplers[-1]

    yield start
    for sampler in samplers:
        sampler.stop()


@pytest.fixture
def serve_jtop(root):
    pytest.importorskip("jtop")
    (root / "run").mkdir()
    socket, services = root / "run/jtop.sock", []

    def serve(*options):
        command = [sys.executable, "-m", jtop_service.__name__, socket, "--interval", str(EVERY_S), *options]
        services.append(subprocess.Popen(command))
        eventually(socket.exists)
        return services[-1]

    yield serve
    for service in services:
        service.kill()
        service.wait()


def test_psutil_alone(start):
    sampler = start("psutil")
    reading = eventually(lambda: (r := sampler.latest()).cpu_percent is not None and r.disk_free_bytes and r)
    assert reading.ram_total_bytes == psutil.virtual_memory().total
    assert reading.ram_used_bytes + reading.mem_available_bytes == reading.ram_total_bytes
    assert reading.gpu_percent is None


def test_auto_is_quiet_about_sources_that_the_device_lacks(root, start, monkeypatch, caplog):
    monkeypatch.setenv("PATH", str(root / "empty"))
    sampler = start("auto")
    sampler.wait_for_sources(30)
    assert "psutil" in sampler.answering()
    assert not sampler.problems()
    assert not caplog.records


@pytest.mark.parametrize("fault", ["die", "hang", "rubbish"])
def test_a_failing_tegrastats_gives_none_and_is_restarted(root, start, caplog, fault):
    sampler = start("auto")
    reading_with(sampler, 42)
    stand_in.tell(root, fault)
    reading_with(sampler, None)
    eventually(lambda: "psutil" in sampler.answering() and "tegrastats" in sampler.problems())
    stand_in.tell(root, gpu_percent=43)
    reading_with(sampler, 43)
    assert [record.levelno for record in caplog.records].count(logging.WARNING) == 1


def test_an_endless_line_is_cut_off(root, start):
    (root / "tegrastats").write_text("#!/bin/sh\nexec cat /dev/zero\n")
    sampler = start("tegrastats")
    assert eventually(sampler.problems) == {"tegrastats": "it prints rubbish"}


def test_retries_back_off_and_log_once(caplog):
    waits = []

    class Stopping(threading.Event):
        def wait(self, timeout):
            waits.append(timeout)
            if len(waits) == 10:
                self.set()

    def broken(pace):
        raise SourceError("broken")

    feed = SourceThread("broken", broken, Pace(1.0, Stopping()), optional=False)
    feed.thread.start()
    feed.thread.join()
    assert waits == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert len(caplog.records) == 1


def test_a_blocked_file_stalls_neither_the_others_nor_stop(root, start):
    status = root / "var/lib/nvpmodel/status"
    status.parent.mkdir(parents=True)
    os.mkfifo(status)
    before = set(psutil.Process().children())
    sampler = start("tegrastats")
    reading_with(sampler, 42)
    assert "sysfs" not in sampler.answering()
    (tegrastats,) = set(psutil.Process().children()) - before
    sampler.stop()
    eventually(lambda: gone(tegrastats))
    os.close(os.open(status, os.O_WRONLY))


def test_a_frozen_tegrastats_dies_with_a_killed_supervisor(root):
    script = """
import pathlib, sys, time
from edgeguard.telemetry.sampler import Sampler
sampler = Sampler("tegrastats", 0.1, root=pathlib.Path(sys.argv[1]))
sampler.start()
sampler.wait_for_sources(30)
print(sampler.latest().gpu_percent, sorted({"numpy", "jtop", "pynvml"} & set(sys.modules)), flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script, root], stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert parent.stdout.readline() == "42.0 []\n"
            (tegrastats,) = psutil.Process(parent.pid).children()
            tegrastats.suspend()
        finally:
            parent.kill()
    eventually(lambda: gone(tegrastats))


def test_jtop_through_the_real_client(start, serve_jtop):
    serve_jtop()
    reading = reading_with(start("jtop"), 61.5, jtop_service.WORKER_PID)
    assert (reading.gpu_clock_hz, reading.emc_percent, reading.emc_clock_hz) == (1300.5e6, None, 3199e6)
    assert (reading.temp_c, reading.power_w, reading.power_mode) == (52.5, 11.0, "MAXN")
    assert (reading.ram_used_bytes, reading.gpu_memory_bytes) == (6_000_000 * 1024, 512_000 * 1024)


def test_memory_bandwidth_comes_from_a_tegrastats_that_runs_as_root(start, serve_jtop, root):
    serve_jtop()
    stand_in.tell(root, gpu_percent=7, emc_percent=57)
    with socket.create_server(str(root / "run/edgeguard-tegrastats.sock"), family=socket.AF_UNIX) as systemd:
        systemd.settimeout(30)
        sampler = start("jtop")
        command, unbuffered = [root / "tegrastats", "--interval", "50"], {"PYTHONUNBUFFERED": "1"}
        with systemd.accept()[0] as link:
            helper = subprocess.Popen(command, stdout=link, env=os.environ | unbuffered)
    try:
        eventually(lambda: (r := sampler.latest()).emc_percent == 57 and r.gpu_percent == 61.5)
    finally:
        helper.kill()
        helper.wait()
    eventually(lambda: sampler.latest().emc_percent is None)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_auto_uses_tegrastats_only_while_jtop_does_not_answer(start, serve_jtop, fault):
    service = serve_jtop()
    sampler = start("auto")
    reading_with(sampler, 61.5)
    eventually(lambda: "tegrastats" not in sampler.answering())
    service.send_signal(fault)
    reading_with(sampler, 42)
    service.kill()
    serve_jtop()
    reading_with(sampler, 61.5)


def test_jtops_zero_load_is_not_believed(start, serve_jtop):
    serve_jtop("--gpu-percent", "0")
    sampler = start("jtop")
    eventually(lambda: "jtop" in sampler.answering())
    assert sampler.latest().gpu_percent is None


def test_a_jtop_version_mismatch_is_named(start, serve_jtop):
    serve_jtop("--version", "1.0.0")
    sampler = start("jtop")
    eventually(lambda: "Mismatch version" in sampler.problems().get("jtop", ""))


# Loaded by the real nvidia-ml-py. 3 is NVML_ERROR_NOT_SUPPORTED and 7 is NVML_ERROR_INSUFFICIENT_SIZE.
NVML_LIBRARY = """
#include <string.h>
typedef unsigned int u32;
typedef unsigned long long u64;
int nvmlInitWithFlags(u32 flags) { return 0; }
int nvmlDeviceGetHandleByIndex_v2(u32 index, void **gpu) { *gpu = &"gpu"; return 0; }
int nvmlSystemGetDriverVersion(char *text, u32 size) { strcpy(text, "580.00"); return 0; }
int nvmlDeviceGetUtilizationRates(void *gpu, u32 *rates) { rates[0] = 88; rates[1] = 21; return 0; }
int nvmlDeviceGetClockInfo(void *gpu, u32 clock, u32 *mhz) { *mhz = 1500; return clock == 0 ? 0 : 3; }
int nvmlDeviceGetTemperature(void *gpu, u32 sensor, u32 *c) { *c = 91; return 0; }
int nvmlDeviceGetPowerUsage(void *gpu, u32 *mw) { *mw = 70500; return 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void *gpu, u64 *reasons) { *reasons = 0x21; return 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(void *gpu, u32 *count, u64 *list) {
    *count = 1;
    if (!list) return 7;
    list[0] = 4242; list[1] = 3ULL << 30;
    return 0;
}
"""


def give_nvidia_driver(root, chip):
    for name, content in {"dev/nvidiactl": "", "proc/device-tree/compatible": chip}.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(content)


@pytest.mark.skipif(not shutil.which("cc"), reason="the stand-in NVML library needs a C compiler")
@pytest.mark.parametrize(("chip", "power_w"), [("", 70.5), ("nvidia,tegra264\0", None)], ids=["card", "thor"])
def test_nvml_through_the_real_bindings(root, start, monkeypatch, chip, power_w):
    pytest.importorskip("pynvml")
    compile_it = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", root / "libnvidia-ml.so.1"]
    subprocess.run(compile_it, input=NVML_LIBRARY, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(root), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(root / "empty"))
    give_nvidia_driver(root, chip)
    sampler = start("auto")
    reading = reading_with(sampler, 88, worker_pid=4242)
    assert (reading.gpu_clock_hz, reading.emc_clock_hz, reading.temp_c) == (1.5e9, None, 91)
    assert (reading.thermal_throttling, reading.power_throttling, reading.power_w) == (True, False, power_w)
    assert (reading.gpu_memory_bytes, reading.driver_version) == (3 * 2**30, "580.00")
    assert sampler.latest(worker_pid=1).gpu_memory_bytes is None


def test_auto_leaves_nvml_alone_on_orin(root):
    give_nvidia_driver(root, "nvidia,p3767-0005\0nvidia,tegra234\0")
    assert not nvml.is_useful(root)
