"""Writes `parts.db`, and keeps the counts and the delivery of its records up to date."""

import math
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from edgeguard.config.station import StationConfig
from edgeguard.core.frames.frame import RunIdentity
from edgeguard.core.outputs import MarkInDoubt, StoreRecord
from edgeguard.core.quality.control import FromRecords
from edgeguard.core.station.parts import MOST_OPEN_PARTS
from edgeguard.messages.parts import Counts, Part
from edgeguard.rate_limit import RateLimit
from edgeguard.store.feed import Feed, Outgoing
from edgeguard.store.parts import challenges, doubts, rates, records, reviews, room
from edgeguard.store.parts.counts import RunningCounts
from edgeguard.store.parts.database import FILE
from edgeguard.store.writer import Thread, Writer
from edgeguard.text.sentences import say
from edgeguard.types import Report, alarm

_COUNTS_EVERY_S = (5.0, 60.0)  # At the most, and at the least.
_TELL_LOSSES_EVERY_S = 600.0

Entry = StoreRecord | MarkInDoubt | reviews.SaveReview


class Settings(NamedTuple):
    station: StationConfig
    run: RunIdentity
    has_broker: bool
    # An edit may take the station away, while records still wait for the broker.
    has_counts: bool = True


class Progress(NamedTuple):
    """What the loop is told after each commit, or failure."""

    synced: list[str]  # The records' ids.
    counts: Counts | None = None
    quality: FromRecords | None = None
    # At the start: the latest records that lack a picture.
    lacking: Sequence[Part] = ()


class KnownToQuality(NamedTuple):
    """What quality control has stored itself, and so need not be told at the start."""

    doubts_told: int = 2**62
    has_rates: bool = True


_ALL_IS_KNOWN = KnownToQuality()


class PartWriter(Writer[Entry]):
    # `parts.recent` has the records meanwhile, so only a power cut can lose one.
    group_s = 0.5

    def __init__(
        self,
        thread: Thread,
        settings: Settings,
        on_progress: Callable[[Progress], object],
        known: KnownToQuality = _ALL_IS_KNOWN,
    ) -> None:
        super().__init__(FILE, thread)
        self.settings, self._on_progress, self.is_in_use = settings, on_progress, True
        # The next messages for the broker, in order. The loop takes them, and asks `when_written` for more.
        self.outgoing: deque[Outgoing] = deque()
        self.is_behind = False
        self.failure: Report | None = None
        # The service is stopping, so the counts and the losses are told now.
        self.is_closing = False
        self._feed = Feed(0, self.outgoing)
        self._added: list[tuple[int, str]] = []
        self._removed_now, self._reports = range(0), list[Report]()
        self._marked: list[doubts.Marked] = []
        self._known: KnownToQuality | None = known
        self._shift_told: tuple[int, int, int] | None = None
        self._sent_unwritten: set[str] = set()
        self._counts: RunningCounts | None = None
        self._counts_are_new = True
        self._counted: tuple[float, Settings | None] = (-math.inf, None)
        self._removed = self._dropped_told = 0
        self._loss_alarms = RateLimit(1, _TELL_LOSSES_EVERY_S)

    def opened(self, database: sqlite3.Connection) -> None:
        self._feed, self._counts = Feed(records.delivered_position(database), self.outgoing), None
        room.keep_reserve(self.thread.state_dir)
        if self._known is not None:
            untold = doubts.marked_after(database, self._known.doubts_told)
            learned = {} if self._known.has_rates else rates.learned(database)
            news = FromRecords(None, (), _newest(untold), challenges.latest_of_each(database), learned)
            lacking = self._lacking(database)
            for each in untold:
                self.thread.report(each.report)
            self._known = None
            self._tell(Progress([], None, news, lacking))

    def _lacking(self, database: sqlite3.Connection) -> list[Part]:
        station, latest = self.settings.station, dict[str | None, records.Record]()
        for _, record in (
            records.newest_first(database, MOST_OPEN_PARTS) if station.parts_by == "name" else ()
        ):
            latest.setdefault(record["part_id"], record)
        lacking = (
            each for each in latest.values() if any(one["seq"] is None for one in each["frames"].values())
        )
        return [Part.model_validate(each) for each in lacking]

    def deleted(self, database: sqlite3.Connection) -> None:
        file = str(self.path)
        self.thread.report(alarm("state_lost", say("station.deleted", file=file), file=file))

    def write(self, database: sqlite3.Connection, batch: list[Entry]) -> None:
        settings, self._added, self._marked = self.settings, [], []
        # In their order, so that a doubt does not fall on a later pass of the same id.
        for is_doubt, entries in groupby(batch, lambda each: isinstance(each, MarkInDoubt)):
            if is_doubt:
                orders = (each for each in entries if isinstance(each, MarkInDoubt))
                self._marked += [marked for each in orders for marked in doubts.mark(database, each)]
                continue
            stored = [each for each in entries if isinstance(each, StoreRecord)]
            left_over = records.not_stored(database, [each.part for each in stored if each.is_left_over])
            self._added += records.add(
                database, left_over + [each.part for each in stored if not each.is_left_over]
            )
        self._marked += challenges.mark_doubts(database, self._added[0][0]) if self._added else []
        saved = (reviews.save(database, *each[:2]) for each in batch if isinstance(each, reviews.SaveReview))
        self._reports = [*(each.report for each in self._marked), *filter(None, saved)]
        # Without a broker nobody waits for them, now or when one is added.
        delivered = self._feed.delivered if settings.has_broker else records.last_position(database)
        records.mark_delivered(database, delivered)
        self._removed_now = records.make_room(database, settings.station.keep_records_bytes)

    def written(self, database: sqlite3.Connection, batch: list[Entry]) -> None:
        stored, feed = [each for each in batch if isinstance(each, StoreRecord)], self._feed
        for report in self._reports:
            self.thread.report(report)
        for each in batch:
            if isinstance(each, reviews.SaveReview):
                each.on_stored()
        if stored:
            room.keep_reserve(self.thread.state_dir)
            is_known = self._counts is not None and not any(each.is_left_over for each in stored)
            if not (is_known and self._counts and self._counts.add(each.part for each in stored)):
                self._counts = None
        self._counts_are_new |= bool(stored)
        if self.failure is not None:
            self.thread.stand("parts", None)
        self.failure, self._sent_unwritten, newest = None, set(), records.last_position(database)
        self._tell(Progress([each.part.id for each in stored]))
        if not self.settings.has_broker:
            feed.read = feed.delivered = newest
        self._removed += feed.removed(self._removed_now)
        feed.follow(self._added, newest, lambda after, most: records.messages_after(database, after, most))
        self.is_behind = feed.read < newest
        self._tell(Progress([], self._count(database), self._for_quality(stored)))
        self._tell_losses()

    def make_room(self, error: Exception) -> bool:
        return "full" in str(error) and room.give_room(self.thread.state_dir)

    def failed(self, error: Exception) -> None:
        if self.failure is None:
            folder = str(self.thread.state_dir)
            sentence = say("station.not_written", folder=folder, cause=str(error))
            self.failure = alarm("records_lost", sentence, folder=folder)
            self.thread.stand("parts", self.failure)
        # The broker may then be the only place that has them. If they are written later, they come twice.
        new = [each.part for each in self.batch if isinstance(each, StoreRecord) and not each.is_left_over]
        self._sent_unwritten &= {part.id for part in new}
        for part in new if self.settings.has_broker else ():
            if part.id not in self._sent_unwritten and self._feed.has_room:
                self._sent_unwritten.add(part.id)
                self.outgoing.append(Outgoing(lambda: None, part.model_dump_json()))
        self._tell(Progress([]))
        self._tell_losses()

    def _tell(self, progress: Progress) -> None:
        self.thread.on_loop(lambda: self._on_progress(progress))

    def _for_quality(self, stored: list[StoreRecord]) -> FromRecords | None:
        shift_before, self._shift_told = self._shift_told, self._counts.of_shift if self._counts else None
        if not (stored or self._marked or self._shift_told != shift_before):
            return None
        return FromRecords(self._shift_told, [each.part.id for each in stored], _newest(self._marked))

    def _count(self, database: sqlite3.Connection) -> Counts | None:
        settings, now_s, unix_s = self.settings, time.monotonic(), time.time()
        if not settings.has_counts:
            return None
        if self._counts is None or not self._counts.covers(unix_s, settings.station.shifts):
            self._counts = RunningCounts(database, settings.station.shifts, unix_s)
            self._counts_are_new = True
        counted_s, counted_under = self._counted
        wait_s = _COUNTS_EVERY_S[0] if self._counts_are_new else _COUNTS_EVERY_S[1]
        if not (self.is_closing or settings is not counted_under or now_s - counted_s >= wait_s):
            return None
        self._counted, self._counts_are_new = (now_s, settings), False
        return self._counts.message(settings.run, unix_s)

    def _tell_losses(self) -> None:
        is_last, self.is_closing = self.is_closing, False
        self._removed += self._feed.only_in_memory if is_last else 0
        dropped = self.dropped - self._dropped_told
        if (self._removed or dropped) and (is_last or self._loss_alarms.take(time.monotonic())):
            if self._removed:
                sentence = say("station.removed_undelivered", count=self._removed)
                self.thread.report(alarm("records_lost", sentence, records=self._removed))
            if dropped:
                self.thread.report(
                    alarm("records_lost", say("station.dropped", count=dropped), records=dropped)
                )
            self._removed, self._dropped_told = 0, self._dropped_told + dropped


def _newest(marked: list[doubts.Marked]) -> int | None:
    return max((each.newest_position for each in marked), default=None)
