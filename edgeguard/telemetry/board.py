"""What a Jetson's sensors and power rails mean, whichever source reports them."""

from collections.abc import Iterable, Mapping

# The first set that a board has in full covers its input exactly once.
_INPUT_RAILS = (
    ("VIN",),  # Thor's carrier board
    ("VDD_IN",),  # TX1, TX2, Xavier NX, Orin NX, Orin Nano
    ("POM_5V_IN",),  # Nano
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin; VDDQ_VDD2_1V8AO is part of VIN_SYS_5V0
    ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"),  # Thor's module
    ("GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"),  # AGX Xavier
)


def input_power_w(milliwatts_by_rail: Mapping[str, float]) -> float | None:
    for rails in _INPUT_RAILS:
        if all(rail in milliwatts_by_rail for rail in rails):
            return sum(milliwatts_by_rail[rail] for rail in rails) / 1000
    return None


def hottest_c(sensors: Iterable[tuple[str, float]]) -> float | None:
    """PMIC is fixed at 50 or 100, and a sensor that is powered down reads -256."""
    real = (temp_c for name, temp_c in sensors if "pmic" not in name.lower() and -100 < temp_c < 200)
    return max(real, default=None)
