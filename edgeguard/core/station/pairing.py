"""Whether a wired camera's frames and the triggers still pair one to one. Pure.

A frame in a trigger's window may be the next part's, or the last part's. Such a shift always begins with a
frame that no trigger claims, or with a trigger that has no frame. So either puts the pairing in doubt.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

# No frame and no trigger is taken to be held up for longer than this.
PAUSE_S = 1.0
_PAIRS_TO_RECOVER = 2
_USUAL_PAIRS = 50
_JITTER_S = 0.010
_TRIGGER_NUMBERS = 65_535


class Pair(NamedTuple):
    trigger_s: float
    trigger_number: int | None
    frame_s: float
    frame_id: int | None
    # How much later than usual the frame came, if the camera's timestamps tell.
    delay_s: float | None

    @property
    def offset_s(self) -> float:
        return self.frame_s - self.trigger_s


class PairingState(NamedTuple):
    """What must outlast a restart, which would otherwise end any doubt."""

    usual_offsets_s: Sequence[float] = ()
    is_in_doubt: bool = False
    has_cost_parts: bool = False

    def for_new_window(self) -> "PairingState":
        """A doubt stays, since the new window may fit a neighbour's picture. Else it starts afresh."""
        return self if self.has_cost_parts else PairingState()


class Pairing:
    """Tell it of each event in the order of their times."""

    def __init__(self, window_s: tuple[float, float], state: PairingState | None = None) -> None:
        state = state or PairingState()
        self._width_s = window_s[1] - window_s[0]
        self._usual_s = deque(state.usual_offsets_s, _USUAL_PAIRS)
        self.is_in_doubt = state.is_in_doubt
        # The parts that this doubt has cost.
        self.parts_in_doubt = int(state.has_cost_parts)
        self._last_s = -math.inf
        self._last: Pair | None = None
        # Since the last pair: the triggers that may have fired the camera.
        self._triggers = 0
        # The frames that the camera's counter still owes. They may yet come, each during a later part.
        self._owed = 0
        self._owed_gap_s = 0.0
        self._alone: Pair | None = None
        self._usual_pairs = 0

    @property
    def state(self) -> PairingState:
        return PairingState(tuple(self._usual_s), self.is_in_doubt, self.parts_in_doubt > 0)

    def frame_without_trigger(self, at_s: float) -> None:
        self._happened(at_s, at_s)
        self._doubt()

    def trigger_without_frame(self, at_s: float) -> None:
        self._happened(at_s, at_s)
        self._triggers += 1
        self._doubt()

    def crowded(self, at_s: float) -> None:
        """A trigger had two frames, or shared its frame with another."""
        self.frame_without_trigger(at_s)
        self._last = None

    def camera_was_away(self) -> None:
        """Its counter may have stood still, or started again."""
        self._last, self._owed = None, 0

    def pair(self, pair: Pair) -> bool:
        """Whether this frame is known to be this trigger's."""
        follows_pause = self._happened(*sorted((pair.trigger_s, pair.frame_s)))
        if not self._usual_s and follows_pause and self.parts_in_doubt == 0:
            self._usual_s.append(pair.offset_s)  # Only stray frames came before, as in setting up.
        is_first = self._last is None
        counts_agree = self._counts_agree(pair)
        if not counts_agree or (is_first and self._usual_s and not self._is_usual(pair)):
            self._doubt()
        if self.is_in_doubt:
            is_usual = self._is_usual(pair) and not self._owed and not pair.delay_s
            self._usual_pairs = self._usual_pairs + 1 if is_usual else 0
            self.is_in_doubt = self._usual_pairs < _PAIRS_TO_RECOVER
        self._alone = pair if self.is_in_doubt and follows_pause else None
        self.parts_in_doubt = self.parts_in_doubt + 1 if self.is_in_doubt else 0
        if not self.is_in_doubt:
            self._usual_s.append(pair.offset_s)
        return not self.is_in_doubt

    def _doubt(self) -> None:
        self.is_in_doubt, self._usual_pairs, self._alone = True, 0, None

    def _happened(self, from_s: float, to_s: float) -> bool:
        """Whether a pause came before it. Nothing else can be paired with what stands between two pauses."""
        follows_pause = from_s - self._last_s >= PAUSE_S
        if follows_pause and self._alone is not None:
            if not self._is_usual(self._alone):
                self._usual_s = deque([self._alone.offset_s], _USUAL_PAIRS)
            self.is_in_doubt, self.parts_in_doubt, self._owed, self._alone = False, 0, 0, None
        self._last_s = max(self._last_s, to_s)
        return follows_pause

    def _is_usual(self, pair: Pair) -> bool:
        if not self._usual_s:
            return False
        # A few pairs do not show all the jitter.
        margin_s = max(_JITTER_S, self._width_s / (len(self._usual_s) + 1))
        return min(self._usual_s) - margin_s <= pair.offset_s <= max(self._usual_s) + margin_s

    def _counts_agree(self, pair: Pair) -> bool:
        """Whether the camera has counted as many frames as there were triggers, since the last pair."""
        last, self._last, triggers, self._triggers = self._last, pair, self._triggers + 1, 0
        if last is None or last.frame_id is None or pair.frame_id is None or pair.frame_id <= last.frame_id:
            self._owed = 0
            return True
        frames, gap_s = pair.frame_id - last.frame_id, pair.frame_s - last.frame_s
        # Had the camera fallen behind, its frames would have paused, and its timestamps would show it.
        if self._owed and self._owed_gap_s < 1.5 * gap_s / frames:
            self._owed = 0
        self._owed_gap_s = gap_s if frames < triggers else math.inf
        if pair.delay_s != 0 or frames > triggers:
            self._owed = max(0, self._owed + triggers - frames)
        numbered = ((pair.trigger_number or 0) - (last.trigger_number or 0)) % _TRIGGER_NUMBERS
        return frames in (triggers, numbered)
