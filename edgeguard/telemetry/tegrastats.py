"""Readings from NVIDIA's tegrastats, live or from a log."""

import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from edgeguard.errors import UserError
from edgeguard.readings import Reading
from edgeguard.telemetry import board, child
from edgeguard.telemetry.source import Pace, Sample, Samples, SourceAbsentError

MAX_LINE_CHARS = 8192  # Thor's lines, the longest, have about 700

_UNIT_BYTES = {"k": 2**10, "m": 2**20, "g": 2**30}
_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
_RAM = re.compile(r"(?<![a-z])RAM\s+(\d{1,9})/(\d{1,9})([kmg])B", re.I)
_SWAP = re.compile(r"\bSWAP\s+(\d{1,9})/\d+([kmg])B", re.I)
_CORES = re.compile(r"\bCPU\s*\[([^\[\]]*)\]", re.I)
_PERCENT = re.compile(rf"\b({_NUMBER})%")
# An engine has a load, clocks or both: 7%, 7%@408, 7%@[305,305], @[494,494,494].
_ENGINE = rf"(?:_FREQ)?\s+(?:({_NUMBER})%)?(?:@(\[[\d,\s]*\]|\d+))?"
_GPU = re.compile(rf"\bGR3D{_ENGINE}", re.I)
_EMC = re.compile(rf"\bEMC{_ENGINE}", re.I)
# In both, the present value comes first; averages and peaks follow a slash.
_SENSOR = re.compile(rf"(?<![\w.-])([\w.-]+)@(-?{_NUMBER})C", re.I)
_RAIL = re.compile(r"\b([a-z]\w*)\s+(\d{1,9})(?:mW|/\d+(?![\w.]))", re.I)


def parse_line(line: str) -> Reading | None:
    """The reading in one line, or None if it is not a sample. Any prefix, such as a date, is ignored."""
    ram = _RAM.search(line)
    if ram is None or len(line) > MAX_LINE_CHARS or int(ram[1]) > int(ram[2]) or int(ram[2]) == 0:
        return None
    swap, cores = _SWAP.search(line), _CORES.search(line)
    core_loads = [float(load) for load in _PERCENT.findall(cores[1])] if cores else []
    cpu_percent = sum(core_loads) / len(core_loads) if core_loads else None
    gpu_percent, gpu_clock_hz = _load_and_clock(_GPU.search(line))
    emc_percent, emc_clock_hz = _load_and_clock(_EMC.search(line))
    return Reading(
        ram_used_bytes=int(ram[1]) * _UNIT_BYTES[ram[3].lower()],
        ram_total_bytes=int(ram[2]) * _UNIT_BYTES[ram[3].lower()],
        swap_used_bytes=int(swap[1]) * _UNIT_BYTES[swap[2].lower()] if swap else None,
        cpu_cores_online=len(core_loads) or None,
        cpu_percent=_possible(cpu_percent),
        gpu_percent=_possible(gpu_percent),
        gpu_clock_hz=gpu_clock_hz,
        emc_percent=emc_percent,
        emc_clock_hz=emc_clock_hz,
        temp_c=board.hottest_c((name, float(value)) for name, value in _SENSOR.findall(line)),
        power_w=board.input_power_w({name.upper(): int(value) for name, value in _RAIL.findall(line)}),
    )


def _possible(percent: float | None) -> float | None:
    return percent if percent is not None and percent <= 100 else None


def _load_and_clock(engine: re.Match[str] | None) -> tuple[float | None, float | None]:
    if engine is None:
        return None, None
    clocks_hz = [int(megahertz) * 1e6 for megahertz in re.findall(r"\b\d{1,5}\b", engine[2] or "")]
    return float(engine[1]) if engine[1] else None, max(clocks_hz, default=None)


def read_log(path: Path, on_skipped: Callable[[int], None] = lambda line_number: None) -> Iterator[Reading]:
    """One reading for each sample in a log. Lines that hold anything else go to `on_skipped`."""
    found = False
    try:
        for line_number, line in enumerate(_bounded_lines(path), 1):
            readings = [each.reading for each in map(_parse_sample, _split_samples(line)) if each]
            found = found or bool(readings)
            yield from readings
            if not readings and line.strip():
                on_skipped(line_number)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}") from error
    if not found:
        raise UserError(
            f"{path} holds no tegrastats sample. Expected UTF-8 text with lines like "
            "'RAM 2227/7607MB (lfb 11x4MB) CPU [15%@1728,...', as `tegrastats --logfile FILE` writes."
        )


def _split_samples(line: str) -> list[str]:
    """A log that was cut off and then appended to has two samples on one line."""
    starts = [match.start() for match in _RAM.finditer(line)]
    return [line[start:end] for start, end in zip(starts, [*starts[1:], len(line)], strict=False)]


def _bounded_lines(path: Path) -> Iterator[str]:
    """Each line; of an overlong one only the end, since a power cut leaves NULs before the next sample."""
    with path.open(encoding="utf-8-sig", errors="replace") as log:
        line = ""
        while piece := log.readline(MAX_LINE_CHARS):
            line = (line + piece)[-MAX_LINE_CHARS:]
            if piece.endswith("\n"):
                yield line
                line = ""
        if line:
            yield line


def samples(pace: Pace) -> Samples:
    return child.follow(command(pace), _parse_sample, pace)


def command(pace: Pace) -> list[str]:
    program = shutil.which("tegrastats")
    if program is None:
        raise SourceAbsentError("tegrastats is not on PATH")
    # Ended by its process id. `tegrastats --stop` would end everyone else's too.
    return [str(Path(program).absolute()), "--interval", str(max(1, round(pace.every_s * 1000)))]


def _parse_sample(line: str) -> Sample | None:
    if (reading := parse_line(line)) is None:
        return None
    # Without root it prints no clock, and a load of 0% whatever the traffic.
    is_unread = reading.emc_percent == 0 and reading.emc_clock_hz is None
    return Sample(replace(reading, emc_percent=None) if is_unread else reading)
