"""The `[sparkplug]` table."""

from pydantic import Field

from edgeguard.config.fields import Table, TopicLevel


class SparkplugConfig(Table):
    group: TopicLevel = Field(description="The Sparkplug group. The edge node's id is `device.id`.")
