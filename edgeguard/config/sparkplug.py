"""The `[sparkplug]` table."""

from pydantic import Field

from edgeguard.config.fields import Expanded, Table, TopicLevel
from edgeguard.config.reporting import MqttConfig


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
