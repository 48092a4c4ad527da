"""The file that has each record before its verdict shows."""

from contextlib import closing

import pytest

from edgeguard.core.outputs import MarkInDoubt, StoreRecord
from edgeguard.core.station.parts import Doubt
from edgeguard.errors import UserError
from edgeguard.ipc.folder_messages import ImageFile, ImageRecord
from edgeguard.store.parts import records
from edgeguard.store.parts.database import open_for_writing, reading
from edgeguard.store.parts.recent_file import FILE_NAME, RecentFile
from support.parts import RUN, SCRATCH, record
from support.store import PartStore, written

IMAGES = [("top", ImageFile("/in/\udcbc001.png", ImageRecord(9, 8, 7, b"digest")))]


def left_over(folder):
    return RecentFile(folder).left_over()[0]


def test_what_was_written_is_found_after_a_crash_and_a_later_record_of_a_part_counts(tmp_path):
    first, begun, whole = record(1, 1.7e9), record(2, 1.7e9), record(2, 1.7e9, outcome=SCRATCH)
    with closing(RecentFile(tmp_path)) as file:
        assert file.write(first, IMAGES) and file.write(begun, []) and file.write(whole, IMAGES)
        found = [(part.model_dump_json(), images) for part, images in left_over(tmp_path)]
        assert found == [(each.model_dump_json(), IMAGES) for each in (first, whole)]
        file.all_is_stored()
    assert left_over(tmp_path) == []


def test_a_doubt_outlasts_a_crash_and_marks_only_the_passes_before_it(tmp_path):
    parts = [record(number, 1.7e9 + number) for number in range(6)]
    parts[5] = parts[5].model_copy(update={"run_id": "later"})
    with closing(RecentFile(tmp_path)) as file:
        file.write_doubt(MarkInDoubt(Doubt("blurred", camera="top", from_seq=1), RUN.run_id, 1.7e9 + 3.5))
    [doubt] = RecentFile(tmp_path).left_over()[1]
    with closing(PartStore(tmp_path)) as store:
        written(store.writer, *map(StoreRecord, parts), doubt)
        written(store.writer, doubt)
    assert [each.data["count"] for each in store.reports] == [3]
    with reading(tmp_path) as database:
        assert [each["frames"]["top"]["seq"] for each in records.find(database) if each["in_doubt"]] == [
            1,
            2,
            3,
        ]


def test_it_never_grows_and_never_overwrites_what_the_database_lacks(tmp_path):
    with closing(RecentFile(tmp_path)) as file:
        for number in range(1500):
            part = record(number, 1.7e9)
            assert file.write(part, [])
            file.stored({part.id})
        waiting = [each for n in range(1500, 3500) if file.write(each := record(n, 1.7e9), [])]
    assert 500 < len(waiting) < 2000 and (tmp_path / FILE_NAME).stat().st_size == 2**20
    assert [part for part, _ in left_over(tmp_path)][-len(waiting) :] == waiting


def test_its_room_comes_back_even_if_the_writer_has_dropped_what_filled_it(tmp_path):
    part = record(0, 1.7e9)
    with closing(RecentFile(tmp_path)) as file:
        for number in range(25_000):
            file.write(part.model_copy(update={"id": str(number)}), [])
        assert file.is_full
        file.stored({"24999"})
        assert not file.is_full and file.write(part, [])


def test_what_a_crash_left_is_not_overwritten_until_the_database_has_it(tmp_path):
    passes = [record(number, 1.7e9) for number in range(5)]
    with closing(RecentFile(tmp_path)) as file:
        assert all(file.write(each, []) for each in passes)
    with closing(RecentFile(tmp_path)) as file:
        file.left_over()
        assert not all(file.write(record(number, 1.7e9), []) for number in range(5, 2000))
    assert [part for part, _ in left_over(tmp_path)][:5] == passes


def test_a_spoiled_doubt_is_left_out_and_a_newer_format_is_refused(tmp_path):
    with closing(RecentFile(tmp_path)) as file:
        file.write_doubt(MarkInDoubt(Doubt("extra_frale", camera="top"), RUN.run_id, 1.7e9))
    assert RecentFile(tmp_path).left_over() == ([], [])
    (tmp_path / FILE_NAME).write_text("edgeguard parts.recent 2\n")
    with pytest.raises(UserError, match="has format 2"):
        left_over(tmp_path)


def test_a_doubt_falls_on_the_pass_before_it_and_a_record_from_a_slow_clock_is_not_taken_for_old(tmp_path):
    first, again = (record(number, 1.7e9 + number, "A") for number in (1, 2))
    with closing(PartStore(tmp_path)) as store:
        doubt = MarkInDoubt(Doubt("later_defect", "A"), RUN.run_id, 1.7e9 + 1.5)
        written(store.writer, StoreRecord(record(0, 1.7e9)), StoreRecord(first), doubt, StoreRecord(again))
    with closing(open_for_writing(tmp_path)) as database, database:
        assert [each["id"] for each in records.find(database) if each["in_doubt"]] == [first.id]
        database.execute("DELETE FROM parts WHERE position = 1")
        early = record(3, 1e9)
        assert records.not_stored(database, [record(0, 1.7e9), first, again, early]) == [early]


def test_a_folder_that_cannot_be_written_is_told(tmp_path):
    file = RecentFile(tmp_path / "gone")
    assert not file.write(record(1, 1.7e9), []) and file.trouble
