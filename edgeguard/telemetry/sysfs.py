"""Readings from the kernel's own files, including the throttling that tegrastats does not show."""

import re
import time
from collections import Counter
from pathlib import Path

from edgeguard.readings import Reading
from edgeguard.telemetry import board
from edgeguard.telemetry.source import Pace, Sample, Samples

_LOOK_AGAIN_S = 60.0  # drivers can load after the service starts
# 17000000.gpu (JetPack 6), 17000000.ga10b (5), gv11b (Xavier), gp10b (TX2), gpu-gpc-0 (Thor)
_GPU_DEVFREQ = re.compile(r".*\.(gpu|g[a-z]\d\db)|gpu-gpc-\d+")
_THROTTLE = re.compile(r"(thermal-)?(cpufreq|devfreq)-.*|.*-throttle-alert")
_NVMAP_CLIENT = re.compile(r"\s(\d+)\s+(\d+)K\s*$", re.M)


def _text(path: Path) -> str:
    try:
        with path.open("rb", buffering=0) as file:
            # A powered-down sensor answers EAGAIN, for which read() gives None.
            return (file.read(65536) or b"").decode(errors="replace").strip()
    except OSError:
        return ""


def _number(path: Path) -> int | None:
    try:
        return int(_text(path))
    except ValueError:
        return None


def _numbers(paths: list[Path]) -> list[int]:
    return [number for number in map(_number, paths) if number is not None]


class Sysfs:
    """The files under `root` that hold readings."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._mode_file = root / "var/lib/nvpmodel/status"
        self._clients_file = root / "sys/kernel/debug/nvmap/iovmm/clients"
        self._over_current_events: int | None = None
        self.find_files()

    def find_files(self) -> None:
        classes = self._root / "sys/class"
        gpus = sorted(path for path in classes.glob("devfreq/*") if _GPU_DEVFREQ.fullmatch(path.name))
        self._gpu_loads = [gpu / "device/load" for gpu in gpus]
        self._gpu_clocks = [gpu / "cur_freq" for gpu in gpus]
        self._sensors = [
            (_text(zone / "type"), zone / "temp") for zone in classes.glob("thermal/thermal_zone*")
        ]
        self._throttles = [
            device / "cur_state"
            for device in classes.glob("thermal/cooling_device*")
            if _THROTTLE.fullmatch(_text(device / "type"))
        ]
        self._over_current_counters = [
            counter
            for monitor in classes.glob("hwmon/*")
            if _text(monitor / "name") == "soctherm_oc"
            for counter in monitor.glob("oc*_event_cnt")
        ]
        modes = re.findall(
            r"^\s*<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=([^\s>]+)", _text(self._root / "etc/nvpmodel.conf"), re.M
        )
        self._mode_names = {int(number): name for number, name in modes}
        release = re.match(r"# R(\d+) .*?REVISION: ([\d.]+)", _text(self._root / "etc/nv_tegra_release"))
        self._driver_version = f"L4T {release[1]}.{release[2]}" if release else None

    def read(self) -> Sample:
        loads = [tenths / 10 for tenths in _numbers(self._gpu_loads) if 0 <= tenths <= 1000]
        throttles = _numbers(self._throttles)
        sensors = ((name, _number(path)) for name, path in self._sensors)
        reading = Reading(
            gpu_percent=max(loads, default=None),
            gpu_clock_hz=max(map(float, _numbers(self._gpu_clocks)), default=None),
            temp_c=board.hottest_c((name, milli / 1000) for name, milli in sensors if milli is not None),
            thermal_throttling=max(throttles) > 0 if throttles else None,
            power_throttling=self._over_current_since_last_read(),
            power_mode=self._power_mode(),
            driver_version=self._driver_version,
        )
        return Sample(reading, self._gpu_bytes_by_pid())

    def _over_current_since_last_read(self) -> bool | None:
        counts = _numbers(self._over_current_counters)
        complete = counts and len(counts) == len(self._over_current_counters)
        before, now = self._over_current_events, sum(counts) if complete else None
        self._over_current_events = now
        return None if before is None or now is None else now > before

    def _power_mode(self) -> str | None:
        mode = re.search(r"pmode:(\d+)", _text(self._mode_file))
        return self._mode_names.get(int(mode[1]), f"mode {int(mode[1])}") if mode else None

    def _gpu_bytes_by_pid(self) -> dict[int, int]:
        totals: Counter[int] = Counter()
        for pid, kibibytes in _NVMAP_CLIENT.findall(_text(self._clients_file)):
            totals[int(pid)] += int(kibibytes) * 1024
        # Thor lists every process at 0K, because CUDA bypasses nvmap there.
        return {pid: size for pid, size in totals.items() if size}


def samples(root: Path, pace: Pace) -> Samples:
    files, found_s = Sysfs(root), time.monotonic()
    for _ in pace.ticks():
        if time.monotonic() - found_s > _LOOK_AGAIN_S:
            files.find_files()
            found_s = time.monotonic()
        yield files.read()
