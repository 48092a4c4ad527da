"""What quality control remembers across restarts. Each is one document in the state database."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, TypeVar

from pydantic import BaseModel

from edgeguard.core.quality.reject_rate import RateState
from edgeguard.types import QualityAlarm

QUALITY, RATES = "quality", "quality/rates"


class ChallengeState(BaseModel):
    # Of its last success.
    unix_s: float | None = None
    revision: str | None = None
    # Its number, id and expected verdict then. Each product may have its own master under one name.
    master: str | None = None
    # The product has changed since.
    has_changed_over: bool = False
    has_failed: bool = False
    # A success with one product's model proves nothing about another's.
    failed_products: list[str] = []


class QualityState(BaseModel):
    version: Literal[1] = 1
    lot: str | None = None
    product: str | None = None
    challenges: dict[str, ChallengeState] = {}
    # The ids of the latest challenges' records, all of which are reflected here.
    challenge_records: list[str] = []
    # The alarms that hold Ready at 0 until they are reset.
    stops: list[QualityAlarm] = []
    has_parts_in_doubt: bool = False
    # The position of the newest record whose doubt has been told.
    doubts_told: int = 0
    # By product: its models' labels, so that a review's can be checked while the service is stopped.
    labels: dict[str, list[str]] = {}


class RatesState(BaseModel):
    version: Literal[1] = 1
    products: dict[str, RateState] = {}
    rejects_in_a_row: int = 0


_State = TypeVar("_State", QualityState, RatesState)


def stored(documents: Mapping[str, str], name: str, kind: type[_State]) -> _State:
    """What a lost document held is worked out again from the part records."""
    with suppress(ValueError):
        return kind.model_validate_json(documents.get(name, ""))
    return kind()
