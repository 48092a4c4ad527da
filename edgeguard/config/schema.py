"""The whole config file."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from edgeguard.config.camera import CameraConfig
from edgeguard.config.fields import (
    AnyCase,
    Bytes,
    FilePath,
    Seconds,
    Table,
    TopicLevel,
    default,
    optional_table,
)
from edgeguard.config.models import Ladder, ModelConfig, check_tile_count, ladders_of
from edgeguard.config.playbook import PlaybookConfig
from edgeguard.config.quality import QualityConfig
from edgeguard.config.reporting import MqttConfig, PrometheusConfig, SparkplugConfig, check_sparkplug
from edgeguard.config.station import PlcConfig, StationConfig, check_station
from edgeguard.modelspec import ModelSpec, ProviderName

SERVICE_STATE_ROOT = Path("/var/lib/edgeguard")


def default_state_dir(device: str) -> Path:
    if systemd_roots := os.environ.get("STATE_DIRECTORY"):
        return Path(systemd_roots.split(":")[0]) / device
    # A shell has no STATE_DIRECTORY, yet `edgeguard status` must find the service.
    if os.path.isdir(SERVICE_STATE_ROOT / device):  # noqa: PTH112 - Path's may raise EACCES
        return SERVICE_STATE_ROOT / device
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "edgeguard" / device


class DeviceConfig(Table):
    id: TopicLevel = Field(description="This device's name in topics and messages.")
    state_dir: FilePath | None = Field(
        None,
        description=(
            "The state folder, where all records are kept. Default: a folder named after `id` in "
            "systemd's state directory, else in `~/.local/state/edgeguard`."
        ),
    )
    product: str | None = Field(
        None,
        max_length=200,
        description=(
            "The product's name in status and results. With `[products]`, the product to use at "
            "the first start."
        ),
    )
    keep_for_s: Seconds = default("90d", "How long events and frame counts are kept.", alias="keep_for")
    keep_pictures_bytes: Bytes | None = Field(
        None,
        alias="keep_pictures",
        description="Keep pictures of `detected` frames, up to this total size.",
    )


class InferenceConfig(Table):
    provider: Annotated[ProviderName, AnyCase] = Field(
        "auto", description="What runs the models. `auto` takes the fastest that works."
    )
    timeout_s: Seconds = default(
        "15s",
        "A silent worker is replaced as soon as another has loaded, and after this time at the latest.",
        alias="timeout",
    )
    load_timeout_s: Seconds = default(
        "15m",
        "The time limit for loading a model. A first TensorRT build takes about ten minutes.",
        alias="load_timeout",
    )
    max_frame_age_s: Seconds = default(
        "500ms",
        "A frame that has waited longer than this for the model is not inspected.",
        alias="max_frame_age",
    )
    standby: bool = Field(
        False,
        description=(
            "Keep a second worker loaded, to take over after a crash. It needs as much memory as the first."
        ),
    )
    spare_process: bool = Field(
        True,
        description="Without a standby, keep a process ready that holds no model. It shortens a restart.",
    )
    threads: int | None = Field(None, ge=1, le=256, description="CPU threads for one inference.")
    ring_limit_bytes: Bytes = default(
        "256MiB", "The most shared memory for one camera's waiting frames.", alias="ring_limit"
    )
    handover_margin_bytes: Bytes = default(
        "200MB",
        "Memory that must stay free with a second worker loaded. With less, the old worker stops first.",
        alias="handover_margin",
    )


class TelemetryConfig(Table):
    source: Annotated[Literal["auto", "jtop", "tegrastats", "nvml", "psutil"], AnyCase] = Field(
        "auto", description="Where GPU, temperature and power readings come from."
    )
    every_s: Seconds = default("1s", "How often the device is read.", alias="every")
    root_tegrastats: bool = Field(
        False,
        description="Have `edgeguard install` set up a tegrastats that runs as root. Only root may read a "
        "Jetson's memory bandwidth.",
    )


class RevisionsConfig(Table):
    probation_s: Seconds = default(
        "5m", "How long a new revision is watched, and may be undone.", alias="probation"
    )
    blind_for_s: Seconds = default(
        "5s", "A new revision is undone if it does not inspect for this long.", alias="blind_for"
    )


class ReleasesConfig(Table):
    signers: FilePath = Field(description="The keys that may sign a release, as OpenSSH's `allowed_signers`.")


class ProductConfig(Table):
    number: int | None = Field(
        None, ge=1, le=65_535, description="The number by which the PLC asks for this product."
    )


class Config(Table):
    version: Literal[1] = Field(1, description="The format of this file.")
    extends: str | None = Field(
        None, description="Another config file. Its values apply unless this file sets them."
    )
    device: DeviceConfig
    cameras: dict[TopicLevel, CameraConfig] = Field(min_length=1, max_length=64)
    models: list[ModelConfig] = Field(min_length=1, max_length=16)
    inference: InferenceConfig = optional_table()
    playbook: PlaybookConfig = optional_table()
    telemetry: TelemetryConfig = optional_table()
    revisions: RevisionsConfig = optional_table()
    releases: ReleasesConfig | None = None
    mqtt: MqttConfig | None = None
    prometheus: PrometheusConfig | None = None
    sparkplug: SparkplugConfig | None = None
    station: StationConfig | None = None
    plc: PlcConfig | None = None
    quality: QualityConfig = optional_table()
    products: dict[TopicLevel, ProductConfig] = Field(default_factory=dict, max_length=64)

    @field_validator("models")
    @classmethod
    def _form_ladders(cls, models: list[ModelConfig], info: ValidationInfo) -> list[ModelConfig]:
        names = [model.name for model in models]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f'two models have the name "{twice}"')
        if "cameras" in info.data:
            ladders_of(models, info.data["cameras"])
        return models

    @field_validator("products")
    @classmethod
    def _numbers_differ(cls, products: dict[str, ProductConfig]) -> dict[str, ProductConfig]:
        numbers = [each.number for each in products.values() if each.number is not None]
        if twice := next((number for number in numbers if numbers.count(number) > 1), None):
            raise ValueError(f"two products have the number {twice}")
        return products

    @model_validator(mode="after")
    def _tables_agree(self) -> "Config":
        check_station(
            self.station, self.plc, {name: each.trigger_window_s for name, each in self.cameras.items()}
        )
        if self.station is None and self.quality.model_fields_set:
            raise ValueError("[quality] needs [station], which says how frames become parts")
        check_sparkplug(self.sparkplug, self.mqtt)
        for ladder in self.ladders:
            for place in ladder.models:
                check_tile_count(
                    place, self.models[place], {name: self.cameras[name] for name in ladder.cameras}
                )
        return self

    @property
    def ladders(self) -> list[Ladder]:
        return ladders_of(self.models, self.cameras)

    def sees_parts(self, camera: str) -> bool:
        return self.station is not None and camera in (self.station.cameras or self.cameras)

    def ladder_of(self, camera: str) -> Ladder:
        return next(ladder for ladder in self.ladders if camera in ladder.cameras)

    @property
    def keeps_detections(self) -> bool:
        stated = self.mqtt and self.mqtt.keep_detections
        return self.mqtt is not None and (self.station is None if stated is None else bool(stated))

    @property
    def state_dir(self) -> Path:
        return self.device.state_dir or default_state_dir(self.device.id)

    def model_spec(self, place: int) -> ModelSpec:
        inference = self.inference
        return self.models[place].spec(inference.provider, inference.threads, self.state_dir / "engines")
