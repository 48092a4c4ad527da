"""The one place where a model's findings become a frame's verdict. Pure."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from edgeguard.config.view import RuleConfig, ViewConfig
from edgeguard.modelspec import Found, ModelInfo, Region, Row

_LABELS_LISTED = 12


class Verdict(NamedTuple):
    result: Literal["clear", "detected"]
    failed_rules: tuple[str, ...] = ()
    # What made the frame fail, the strongest first. A score alone has neither.
    labels: tuple[str, ...] = ()
    class_id: int | None = None
    # The places, in `Found.rows`, of the findings that lie in an `ignore` area.
    ignored: frozenset[int] = frozenset()


def label_of(class_id: int, labels: Sequence[str] | None) -> str:
    return labels[class_id] if labels and class_id < len(labels) else str(class_id)


def judge(found: Found, labels: Sequence[str] | None, camera: ViewConfig) -> Verdict:
    ignored = _ignored(found, camera) if camera.ignore and found.located else frozenset[int]()
    counts: Counter[str] = Counter()
    class_ids: dict[str, int] = {}
    for index, row in enumerate(found.rows):
        label = label_of(row[5], labels)
        rule = camera.rules.get(label)
        if index in ignored or (rule and (row[4] < rule.min_score or _length(found, index) < rule.min_size)):
            continue
        counts[label] += 1
        class_ids.setdefault(label, row[5])

    broken = [label for label, rule in camera.rules.items() if _breaks(rule, counts[label], found.truncated)]
    failing = [label for label in counts if label in broken or label not in camera.rules]
    # A required part that is wholly missing has no finding.
    failing += [label for label in broken if label not in counts and camera.rules[label].require]
    # What was cut from a truncated result may be anything, so such a result never passes.
    if not (failing or found.anomalous or found.truncated):
        return Verdict("clear", ignored=ignored)
    class_id = class_ids.get(failing[0], _class_id(failing[0], labels)) if failing else None
    return Verdict("detected", tuple(broken), tuple(failing), class_id, ignored)


def rule_problems(camera: ViewConfig, model: str, info: ModelInfo) -> Iterator[tuple[tuple[str, ...], str]]:
    """What shows only once a model is loaded: each key inside the camera's table, with its cause."""
    for label in camera.rules:
        if label in (info.good_labels or ()):
            yield (
                ("rules", label),
                f'"{label}" is in the `good_labels` of {model}, so it always passes',
            )
        elif _class_id(label, info.labels) is None:
            yield ("rules", label), f'the model {model} has no label "{label}"; {_choices(info.labels)}'
    if camera.ignore and info.good_labels is not None:
        yield ("ignore",), f"{model} is a classifier, which does not say where a defect is; use `region`"


def _ignored(found: Found, camera: ViewConfig) -> frozenset[int]:
    # With a wrong or missing part, an anomaly map is high everywhere, and its centre means nothing.
    largest = math.inf if found.heat is None else math.prod(camera.inspected_size) / 2
    return frozenset(
        index
        for index, row in enumerate(found.rows)
        if _centred_in(row, camera.ignore) and (row[2] - row[0]) * (row[3] - row[1]) <= largest
    )


def _centred_in(row: Row, areas: Sequence[Region]) -> bool:
    x, y = (row[0] + row[2]) / 2, (row[1] + row[3]) / 2
    return any(x1 <= x < x2 and y1 <= y < y2 for x1, y1, x2, y2 in areas)


def _length(found: Found, index: int) -> float:
    """The box's longer side, or the outline's longest side: a slanted scratch is longer than its box."""
    x1, y1, x2, y2 = found.rows[index][:4]
    corners = shape.polygon if found.shapes and (shape := found.shapes[index]) else ()
    return max(x2 - x1, y2 - y1, *(math.dist(corners[i - 1], corners[i]) for i in range(len(corners))))


def _breaks(rule: RuleConfig, count: int, truncated: bool) -> bool:
    if rule.require is not None:
        return truncated or count != rule.require
    if rule.allow is not None:
        return truncated or count > rule.allow
    return count > 0


def _class_id(label: str, labels: Sequence[str] | None) -> int | None:
    if labels:
        return labels.index(label) if label in labels else None
    is_number = label.isdecimal() and len(label) <= 10 and str(int(label)) == label
    return int(label) if is_number else None


def _choices(labels: Sequence[str] | None) -> str:
    if not labels:
        return "it has only class numbers, so set its `labels`"
    more = f" and {len(labels) - _LABELS_LISTED} more" if len(labels) > _LABELS_LISTED else ""
    return f"it has {', '.join(labels[:_LABELS_LISTED])}{more}"
