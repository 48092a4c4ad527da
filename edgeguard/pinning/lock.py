"""The lock file: what `edgeguard pin` found, beside the config."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from edgeguard.config.layers import parse_toml
from edgeguard.config.loading import dotted
from edgeguard.errors import UserError
from edgeguard.modelspec import ModelPin
from edgeguard.readings import Reading

_HEADING = (
    "# Written by `edgeguard pin`. Commit it with the config, and pin again after a change made on purpose.\n"
)


class LockedModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    sha256: str | None = None
    input_size: tuple[int, int] | None = None
    provider: str | None = None
    # For each of the model's outputs on the test picture: its size, mean and quantiles.
    test_answer: tuple[tuple[float, ...], ...] | None = None

    def pin(self) -> ModelPin:
        return ModelPin(self.sha256 and self.sha256.lower(), self.input_size, self.test_answer)


class LockedProduct(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    cameras: dict[str, dict[str, Any]] = {}
    models: dict[str, LockedModel] = {}


class Lock(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1]
    runtime: dict[str, str] = {}
    cameras: dict[str, dict[str, Any]] = {}
    models: dict[str, LockedModel] = {}
    # With `[products]`, each has its own cameras and models, in place of the two above.
    products: dict[str, LockedProduct] | None = None

    def for_product(self, name: str | None) -> "Lock":
        own = (self.products or {}).get(name or "")
        return self if own is None else self.model_copy(update=dict(own))

    def text(self) -> str:
        import tomlkit  # only `pin` pays for it

        return _HEADING + tomlkit.dumps(self.model_dump(mode="json", exclude_none=True))


def lock_path(config_path: Path) -> Path:
    return config_path.with_suffix(".lock")


def parse_lock(path: Path, text: str) -> Lock:
    try:
        return Lock.model_validate(parse_toml(path, text))
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{path}: {dotted(first['loc'])}: {first['msg']}; run `edgeguard pin` again"
        ) from None


def device_runtime(reading: Reading) -> dict[str, str]:
    """The part of `[runtime]` that is the device's. On a Jetson the driver's version is L4T's."""
    known = {"driver": reading.driver_version, "power_mode": reading.power_mode}
    return {name: value for name, value in known.items() if value is not None}
