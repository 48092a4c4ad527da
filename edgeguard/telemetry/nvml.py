"""Readings from NVML, on Thor and desktop GPUs. Only the child loads it: a sick driver can hang."""

import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from edgeguard.readings import Reading
from edgeguard.telemetry import child
from edgeguard.telemetry.source import Pace, Sample, Samples, SourceAbsentError

# Bits of nvmlClocksEventReasons
_POWER_REASONS = 0x04 | 0x80  # software power cap, hardware power brake
_THERMAL_REASONS = 0x20 | 0x40  # software and hardware thermal slowdown


def _chip(root: Path) -> bytes:
    try:
        return (root / "proc/device-tree/compatible").read_bytes()
    except OSError:
        return b""


def is_useful(root: Path) -> bool:
    """Orin has the library too, but it gives no load, clock or memory there. Thor is tegra264."""
    chip = _chip(root)
    return (root / "dev/nvidiactl").exists() and (b"tegra" not in chip or b"tegra26" in chip)


def samples(root: Path, pace: Pace) -> Samples:
    if find_spec("pynvml") is None:
        raise SourceAbsentError("the nvidia-ml-py package is not installed")
    kind = "integrated" if b"tegra" in _chip(root) else "card"
    return child.follow_module(__name__, [kind, str(pace.every_s)], pace)


def _sample(nvml: Any, gpu: Any, is_card: bool) -> Sample:
    def ask(query: Any, *arguments: int) -> Any:
        try:
            return query(gpu, *arguments)
        except (nvml.NVMLError_NotSupported, nvml.NVMLError_NoPermission, nvml.NVMLError_FunctionNotFound):
            return None

    busy = ask(nvml.nvmlDeviceGetUtilizationRates)
    gpu_mhz = ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_GRAPHICS)
    memory_mhz = ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM)
    reasons = ask(nvml.nvmlDeviceGetCurrentClocksThrottleReasons)
    # On Thor, NVML's power and memory load would not be the whole board's.
    milliwatts = ask(nvml.nvmlDeviceGetPowerUsage) if is_card else None
    reading = Reading(
        gpu_percent=None if busy is None else busy.gpu,
        gpu_clock_hz=None if gpu_mhz is None else gpu_mhz * 1e6,
        emc_percent=busy.memory if busy is not None and is_card else None,
        emc_clock_hz=None if memory_mhz is None else memory_mhz * 1e6,
        temp_c=ask(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
        thermal_throttling=None if reasons is None else bool(reasons & _THERMAL_REASONS),
        power_throttling=None if reasons is None else bool(reasons & _POWER_REASONS),
        power_w=None if milliwatts is None else milliwatts / 1000,
        driver_version=nvml.nvmlSystemGetDriverVersion(),
    )
    processes = ask(nvml.nvmlDeviceGetComputeRunningProcesses) or []
    return Sample(
        reading, {each.pid: each.usedGpuMemory for each in processes if each.usedGpuMemory is not None}
    )


def _relay(is_card: bool, every_s: float) -> None:
    import pynvml

    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
    while True:
        child.print_sample(_sample(pynvml, gpu, is_card))
        time.sleep(every_s)


if __name__ == "__main__":
    try:
        _relay(sys.argv[1] == "card", float(sys.argv[2]))
    except Exception as error:  # on one line, since the parent logs only the last
        sys.exit(f"NVML: {error}")
