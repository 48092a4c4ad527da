"""Which scores a quantised model can give. One that cannot reach its threshold passes every part."""

from typing import NamedTuple

import numpy as np

from edgeguard.inference.boxes import Array
from edgeguard.inference.graph import Graph, Node
from edgeguard.inference.tracing import MOVING

_MOVING = MOVING - {"DequantizeLinear"}
_MOST_STEPS = 500
_ANY_SCORE = np.linspace(0, 1, 2001)
_ANY_LOGIT = np.linspace(-20, 20, 4001)


class _Rounding(NamedTuple):
    step: float
    lowest: float
    highest: float


class _Branch(NamedTuple):
    """One way by which numbers come into an output. The roundings are listed from the output backwards."""

    after: tuple[_Rounding, ...] = ()
    before_sigmoid: tuple[_Rounding, ...] | None = None  # None if there is no sigmoid on the way.


def possible_scores(graph: Graph, output: str) -> Array | None:
    """Every value that a score in this output can take, or None if nothing is known to limit them."""
    branches, waiting = [], [(output, _Branch())]
    for _ in range(_MOST_STEPS):
        if not waiting:
            break
        tensor, branch = waiting.pop()
        earlier = _step_back(graph, graph.makers.get(tensor), branch)
        waiting += earlier
        branches += [] if earlier else [branch]
    # Boxes often share the output. Where some branches have a sigmoid, those are the scores.
    scored = [branch for branch in branches if branch.before_sigmoid is not None] or branches
    if waiting or not all(branch.after or branch.before_sigmoid for branch in scored):
        return None
    values: Array = np.unique(np.concatenate([_values(branch) for branch in scored]))
    return values


def _step_back(graph: Graph, node: Node | None, branch: _Branch) -> list[tuple[str, _Branch]]:
    if node is None or not node.inputs:
        return []
    if node.operator == "Concat":
        return [(tensor, branch) for tensor in node.inputs]
    if node.operator == "Sigmoid" and branch.before_sigmoid is None:
        branch = branch._replace(before_sigmoid=())
    elif node.operator == "DequantizeLinear" and (rounding := _rounding(graph, node)):
        if branch.before_sigmoid is None:
            branch = branch._replace(after=(*branch.after, rounding))
        else:
            branch = branch._replace(before_sigmoid=(*branch.before_sigmoid, rounding))
    elif node.operator not in _MOVING:
        return []
    return [(node.inputs[0], branch)]


def _rounding(graph: Graph, node: Node) -> _Rounding | None:
    scale, zero = (graph.scalars.get(name) for name in (*node.inputs, "", "")[1:3])
    if scale is None or not 0 < scale.value < np.inf:
        return None
    if zero is None or zero.format in "?def":
        return _Rounding(scale.value, -np.inf, np.inf)
    limits = np.iinfo(zero.format)
    return _Rounding(scale.value, limits.min - zero.value, limits.max - zero.value)


def _values(branch: _Branch) -> Array:
    if not branch.before_sigmoid:
        return _rounded(_ANY_SCORE, branch.after)
    return _rounded((1 + np.tanh(_rounded(_ANY_LOGIT, branch.before_sigmoid) / 2)) / 2, branch.after)


def _rounded(values: Array, roundings: tuple[_Rounding, ...]) -> Array:
    for step, lowest, highest in reversed(roundings):
        values = np.clip(np.rint(values / step), lowest, highest) * step
    return values
