"""Which revision and product a start runs."""

import asyncio

import pytest

from edgeguard.config.locating import locate
from edgeguard.pinning import history as history_file
from edgeguard.pinning.choosing import choose_at_start
from edgeguard.pinning.history import write_history
from edgeguard.pinning.revision import Contents, read_revision
from edgeguard.service.revisions.files import RevisionFiles
from support.configs import SMALLEST

LINE = SMALLEST.replace("[device]", '[device]\nstate_dir = "state"')
PRODUCTS = f"{LINE}[products.a]\n[products.b]\n"


@pytest.fixture
def start(write, tmp_path):
    (tmp_path / "state").mkdir()

    def start(text, *, inspects=True, **fields):
        path = write(text)
        choice = choose_at_start(path, locate(path))
        history = choice.history
        if inspects:
            history.current.prove(choice.revision.file.product, "good")
            history.unfinished_starts = 0
        write_history(tmp_path / "state", history.model_copy(update=fields).model_dump_json(), None)
        return choice

    return start


def test_an_edit_is_left_to_the_core_if_a_revision_has_inspected_this_product(start):
    first = start(LINE).revision.contents.id
    assert not start(LINE).has_edit_to_try
    for edit in (f"{LINE}batch = 2\n", f"{LINE}widht = 2\n"):
        choice = start(edit)
        assert (choice.revision.contents.id, choice.has_edit_to_try) == (first, True)

    other = start(LINE.replace("[device]", '[device]\nproduct = "b"'))
    assert (other.revision.config.device.product, other.has_edit_to_try) == ("b", False)


def test_files_that_only_ran_in_the_shadow_are_not_applied(start, write):
    edit = f"{LINE}batch = 2\n"
    first = start(LINE, shadowed=read_revision(write(edit)).contents.id).revision.contents.id
    choice = start(edit)
    assert (choice.revision.contents.id, choice.has_edit_to_try) == (first, False)


def test_an_edit_is_given_up_at_the_third_start_that_does_not_get_through(start):
    first = start(LINE).revision.contents.id
    choices = [start(f"{LINE}batch = 2\n", inspects=False) for _ in range(3)]
    assert [each.has_crashed for each in choices] == [False, False, True]
    standings = [each.standing for each in choices[2].history.revisions.values()]
    assert choices[2].revision.contents.id == first and standings == ["rolled_back", "good"]


def test_another_build_is_an_event_once(start):
    assert start(LINE, build="0.0.9").reports == []
    (report,) = start(LINE).reports
    assert (report.kind, report.data["from"]) == ("upgraded", "0.0.9") and start(LINE).reports == []


def test_a_changeover_that_the_disk_did_not_take_leaves_the_product_unknown(start, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    async def change_over():
        files = RevisionFiles(tmp_path / "line.toml", tmp_path / "state", history, print)
        await files.saved()
        assert not history_file.read_history(tmp_path / "state").is_product_lost
        history.choose_product("b", 0)
        await files.saved()

    history = start(PRODUCTS).history
    with monkeypatch.context() as patch:
        patch.setattr(history_file, "write_atomically", full)
        asyncio.run(change_over())

    for _ in range(2):
        history = start(PRODUCTS, inspects=False).history
        assert history.is_product_lost and history.current.has_inspected


@pytest.mark.parametrize("text", [PRODUCTS, LINE])
@pytest.mark.parametrize(
    "harm", [lambda path: path.write_bytes(path.read_bytes()[:99]), lambda path: path.unlink()]
)
def test_so_does_a_lost_history_where_there_is_a_choice(start, tmp_path, text, harm):
    assert not start(text).history.is_product_lost
    (tmp_path / "state/edgeguard.db").touch()
    harm(tmp_path / "state/revisions.json")
    assert start(text).history.is_product_lost == (text == PRODUCTS)


def test_pin_leaves_a_camera_to_the_service_unless_an_edit_changes_how_it_is_opened():
    def tables(more):
        return Contents((f"[cameras.top]\nsource = '/dev/video0'\n{more}",), None, {}).camera_tables("top")

    assert tables("samples = 'samples'\ntrigger_window = ['0ms', '9ms']") == tables("") != tables("fps = 9")
