"""The keys of a `[cameras.NAME]` table that say what is inspected, and what counts as a defect."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from edgeguard.config.fields import Table


def _four_numbers(value: object) -> object:
    if not isinstance(value, list) or len(value) != 4:
        raise ValueError("should be four whole numbers: [x1, y1, x2, y2]")
    return tuple(value)


def _has_area(box: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
    if not (0 <= box[0] < box[2] and 0 <= box[1] < box[3]):
        raise ValueError("should be [x1, y1, x2, y2]: the top left corner, then the bottom right one")
    return box


Rectangle = Annotated[tuple[int, int, int, int], BeforeValidator(_four_numbers), AfterValidator(_has_area)]


class RuleConfig(Table):
    min_score: float = Field(0, ge=0, le=1, description="A weaker finding does not count.")
    min_size: float = Field(0, ge=0, description="A finding that is shorter, in pixels, does not count.")
    allow: int | None = Field(None, ge=0, description="Up to this many findings still pass.")
    require: int | None = Field(None, ge=0, description="Any other number of findings fails.")


class ViewConfig(Table):
    region: Rectangle | None = Field(
        None, description="Only `[x1, y1, x2, y2]` is inspected. Boxes stay in the frame's pixels."
    )
    ignore: list[Rectangle] = Field(
        [], max_length=256, description="A finding whose centre is in one of these does not count."
    )
    rules: dict[str, RuleConfig] = Field(default_factory=dict)
