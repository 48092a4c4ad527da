"""Takes a reference for a camera that never had one: from its good samples, or from its first pictures."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from edgeguard.capture.fitting import Fitter, is_same_view, size_of
from edgeguard.capture.image_names import SampleKind, list_images, sample_kind
from edgeguard.capture.images import UnreadableImageError, read_image
from edgeguard.ipc.picture_check_messages import ReferenceTaken, TakeReference
from edgeguard.modelspec import Region
from edgeguard.picture_check.learning import learn, learn_so_far
from edgeguard.picture_check.measuring import Picture, thumbnail
from edgeguard.picture_check.reference import LIVE_PICTURES, Reference

# Up to so many pictures, learning takes less time than a frame, and the next frame needs the result.
_AT_ONCE = 6
_GROWTH = 1.25
# A camera that runs freely is watched for some seconds, so that more than one part passes it.
_FREE_RUNNING_STEP_S = 0.06
# One or two refused pictures among sound ones are variety. Left out, they would make the limits too narrow.
_MOST_ODD_IN_A_ROW = 2


class ReferenceTaker:
    def __init__(self, order: TakeReference, size: tuple[int, int], known: int, *, for_parts: bool) -> None:
        """`known` counts the pictures of what was learned before this process began."""
        self._order, self._size, self._for_parts = order, size, for_parts
        self._greys: list[Picture] = []
        self._empty: list[Picture] = []
        self._odd: list[Picture] = []
        self._refused_in_a_row = 0
        self._next_count = known + 1
        self._last_s = -math.inf
        self._thread = ThreadPoolExecutor(1, "reference")
        self._work: Future[None] | None = None

    def from_samples(self, bit_depth: int) -> Reference | None:
        if self._order.samples is None:
            return None
        of_kind = partial(sample_thumbnails, self._order.samples, self._size, self._order.region, bit_depth)
        with suppress(OSError):  # `check` and `doctor` name what is wrong with them.
            self._empty = of_kind("empty", LIVE_PICTURES)
            return learn(
                of_kind("good", LIVE_PICTURES), self._size, self._order.region, "samples", empty=self._empty
            )
        return None

    def refused(self, grey: Picture, *, is_near: bool) -> None:
        self._refused_in_a_row += 1
        is_odd = is_near and self._refused_in_a_row <= _MOST_ODD_IN_A_ROW
        self._odd = [*self._odd, grey] if is_odd else []

    def add(
        self, grey: Picture, at_s: float, done: Callable[[ReferenceTaken], None], *, is_part: bool
    ) -> None:
        """`done` may be called from another thread. Without `is_part`, the picture may show anything."""
        odd, self._odd, self._refused_in_a_row = self._odd, [], 0
        is_due = is_part or len(self._greys) < _AT_ONCE or at_s - self._last_s >= _FREE_RUNNING_STEP_S
        if len(self._greys) >= LIVE_PICTURES or not is_due:
            return
        self._last_s = at_s
        self._greys += [*odd, grey]
        greys, count = list(self._greys), len(self._greys)
        if count >= LIVE_PICTURES:
            self._work = self._thread.submit(lambda: done(self._complete(greys, are_parts=is_part)))
            self._thread.shutdown(wait=False)
        elif count <= _AT_ONCE:
            if count >= self._next_count:
                done(self._so_far(greys))
        elif count >= self._next_count * (1 if odd else _GROWTH) and (
            self._work is None or self._work.done()
        ):
            self._next_count = count
            self._work = self._thread.submit(lambda: done(self._so_far(greys)))

    def wait(self) -> None:
        """Until what has been added is learned."""
        if self._work is not None:
            self._work.result()

    def _so_far(self, greys: list[Picture]) -> ReferenceTaken:
        return ReferenceTaken(learn_so_far(greys, self._size, self._order.region, self._empty), False)

    def _complete(self, greys: list[Picture], *, are_parts: bool) -> ReferenceTaken:
        region = self._order.region
        reference = learn(
            greys,
            self._size,
            region,
            "live",
            empty=self._empty,
            are_parts=are_parts,
            for_parts=self._for_parts,
        )
        return ReferenceTaken(reference or learn_so_far(greys, self._size, region), True)


def sample_thumbnails(
    folder: Path, size: tuple[int, int], region: Region, bit_depth: int, kind: SampleKind, most: int
) -> list[Picture]:
    paths = [folder / name for name in list_images(folder, subfolders=True) if sample_kind(name) == kind]
    return file_thumbnails(paths, size, region, bit_depth, most)


def file_thumbnails(
    paths: Sequence[Path], size: tuple[int, int], region: Region, bit_depth: int, most: int
) -> list[Picture]:
    """Spread over the list. Files that cannot be read, are too small or show another view are left out."""
    fitter, greys = Fitter(bit_depth), []
    picture = np.empty((size[1], size[0], 3), np.uint8)
    count = min(most, len(paths))
    for path in (paths[step * len(paths) // count] for step in range(count)):
        with suppress(UnreadableImageError, OSError):
            if is_same_view(size_of(image := read_image(path)) or (1, 1), size, may_enlarge=False):
                fitter.fit(image, picture)
                greys.append(thumbnail(picture, region))
    return greys
