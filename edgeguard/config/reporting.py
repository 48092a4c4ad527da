"""The `[mqtt]`, `[sparkplug]` and `[prometheus]` tables."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator, model_validator

from edgeguard.config.fields import (
    AnyCase,
    Bytes,
    Expanded,
    FilePath,
    Password,
    Seconds,
    Table,
    TopicLevel,
    TopicPrefix,
    default,
    is_unexpanded,
)

Action = Literal[
    "restart_worker",
    "hold_model",
    "release_model",
    "rollback",
    "shadow",
    "apply_release",
    "snapshot",
    "profile",
    "reset_baseline",
    "line_stopped",
    "line_running",
    "maintenance",
    "end_maintenance",
    "select_product",
    "trigger",
    "set_lot",
    "challenge",
    "reset_alarms",
    "review",
    "find_part",
    "picture",
]


class MqttConfig(Table):
    url: Expanded = Field(repr=False, description="`mqtt://host:port`, or `mqtts://` for TLS.")
    username: Expanded | None = Field(None, description="Use this in place of a login in the URL.")
    password: Password | None = Field(
        None, repr=False, description="Write it as `${NAME}`, so that the file holds no password."
    )
    ca_file: FilePath | None = Field(
        None, description="The certificates to trust, for `mqtts://`. Default: the system's."
    )
    cert_file: FilePath | None = Field(
        None, description="This device's certificate, if the broker asks for one."
    )
    key_file: FilePath | None = Field(None, description="Its private key, unless that is in `cert_file`.")
    client_id: Expanded | None = Field(
        None,
        min_length=1,
        max_length=256,
        description="For a broker that checks client ids. No other client may use it. "
        "Default: the device's id with a random ending.",
    )
    prefix: TopicPrefix = Field("edgeguard", description="Topics are `PREFIX/DEVICE_ID/…`.")
    keepalive_s: Seconds = default(
        "5s",
        "If the device is silent for 1.5 times this long, the broker marks it offline.",
        alias="keepalive",
        le=65_535,
    )
    metrics_every_s: Seconds = default("5s", "How often `metrics` is published.", alias="metrics_every")
    results: Annotated[Literal["all", "not_clear", "off"], AnyCase] = Field(
        "all", description="Which frames' results are published."
    )
    keep_detections: bool | None = Field(
        None,
        description="Results with detections are kept until delivered, as events are. Default: true, unless "
        "`[station]` keeps them in its parts' records.",
    )
    outbox_limit_bytes: Bytes = default(
        "8MB",
        (
            "The size of the messages that may wait for the broker. Beyond it, the least "
            "important ones are dropped."
        ),
        alias="outbox_limit",
    )
    commands: list[Annotated[Action, AnyCase]] = Field(
        [], description="The actions that are accepted over MQTT."
    )

    @field_validator("url")
    @classmethod
    def _is_broker_url(cls, url: str, info: ValidationInfo) -> str:
        if is_unexpanded(url, info):
            return url
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("mqtt", "mqtts") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise ValueError('should look like "mqtt://host:1883" or "mqtts://host:8883"')
        return url.strip()

    @model_validator(mode="after")
    def _certificates_mean_tls(self) -> "MqttConfig":
        if (self.ca_file or self.cert_file) and self.url.lower().startswith("mqtt://"):
            raise ValueError("certificates are given, but the url is mqtt://, without TLS; write mqtts://")
        return self


class PrometheusConfig(Table):
    listen: str = Field("127.0.0.1:9464", description="Where `/metrics` is served, as `HOST:PORT`.")

    @field_validator("listen")
    @classmethod
    def _is_address(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65_536):
            raise ValueError('should look like "127.0.0.1:9464"')
        return listen


class SparkplugConfig(Table):
    group: TopicLevel = Field(description="The Sparkplug group. The edge node's id is `device.id`.")
    client_id: Expanded | None = Field(
        None,
        min_length=1,
        max_length=256,
        description="Sparkplug has its own connection, so this must differ from `mqtt.client_id`. "
        "Default: that id followed by `-sparkplug`, or else the device's id with a random ending.",
    )


def check_sparkplug(sparkplug: SparkplugConfig | None, mqtt: MqttConfig | None) -> None:
    if sparkplug is None:
        return
    if mqtt is None:
        raise ValueError("[sparkplug] needs an [mqtt] table, which names the broker and the login")
    if sparkplug.client_id is not None and sparkplug.client_id == mqtt.client_id:
        raise ValueError("sparkplug.client_id must differ from mqtt.client_id")
