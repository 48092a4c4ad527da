"""Samples: `validate`, `pin`, the comparison of revisions, prices and bad input."""

import asyncio
import shutil
from pathlib import Path

import cv2
import psutil
import pytest
import tomlkit

from edgeguard.cli.main import main
from edgeguard.errors import UserError
from edgeguard.pinning.lock import parse_lock, reference_in
from edgeguard.pinning.revision import read_revision
from edgeguard.samples.cache import Cache
from edgeguard.samples.escape_rates import known_rates, lighter_model_cost
from edgeguard.samples.guard import compare, needs_model, setback
from edgeguard.samples.listing import Sample
from edgeguard.samples.messages import SampleResult
from edgeguard.samples.runner import Runner
from edgeguard.samples.scoring import interval
from edgeguard.setup.picture_check import check_pictures_of
from edgeguard.setup.samples import check_samples
from support.broker import strict_json
from support.device import TESTS
from support.samples import SIZE, spot_model, write_samples
from support.waiting import wait_for


@pytest.fixture
def line(device, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    write_samples(device.folder / "known")
    return device


def revised(line, *models, samples="known", **tables):
    camera = line.sim_camera(samples=samples) if samples else line.sim_camera()
    return read_revision(line.configure(cameras={"top": camera}, models=list(models), **tables).path)


def verdicts(is_good, *detected):
    samples = [Sample(Path(f"{number}.png"), "", is_good) for number in range(len(detected[0]))]
    return samples, *([SampleResult((1, 1), (bool(each),)) for each in side] for side in detected)


@pytest.mark.parametrize(
    ("good", "before", "now", "is_worse"),
    [(50, 0, 2, False), (50, 0, 3, True), (50, 4, 6, False), (200, 0, 3, False), (200, 0, 4, True)],
)
def test_more_false_rejects_are_worse_from_three_and_two_percent(good, before, now, is_worse):
    found = setback(
        *verdicts(True, [n < now for n in range(good)], [n >= good - before for n in range(good)])
    )
    assert bool(found.false_rejects) == is_worse


def test_one_new_escape_is_worse_however_many_others_are_now_caught():
    assert setback(*verdicts(False, [0, 1, 1, 1], [1, 0, 0, 0])).escapes == [Path("0.png")]


def test_the_interval_is_wilsons():
    # Newcombe (1998), "Two-sided confidence intervals for the single proportion", table I.
    assert interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert interval(0, 0) is None


def test_validate_counts_names_the_files_and_tries_thresholds_and_names_bad_input(line, capsys):
    revised(line, spot_model("light", below=14))
    assert main(["validate", str(line.path), "--json"]) == 0
    printed = capsys.readouterr()
    [row] = map(strict_json, printed.out.splitlines())
    counts = [row[key] for key in ("camera", "model", "good", "bad", "escapes", "false_rejects")]
    assert counts == ["top", "light", 12, 6, 2, 0] and "18 of 18" in printed.err
    assert [Path(each).name for each in row["escape_files"]] == ["4.png", "5.png"]
    assert {each["threshold"]: each["escapes"] for each in row["thresholds"]}.items() >= {(0.5, 2), (0.9, 5)}

    assert main(["validate", str(line.path)]) == 0
    printed = capsys.readouterr()
    assert "Escapes: 2 of 6 bad samples (33.3%; 95% confidence interval 9.7% to 70.0%)" in printed.out
    assert not printed.err, "everything came from the cache"

    (line.folder / "known/bad/cut.png").write_bytes((line.folder / "known/bad/0.png").read_bytes()[:900])
    cv2.imwrite(
        str(line.folder / "known/good/half.png"), cv2.imread(str(line.folder / "known/good/0.png"))[::2, ::2]
    )
    assert main(["validate", str(line.path)]) == 2
    said = capsys.readouterr().err
    assert "cut.png cannot be read" in said and "half.png is 160×90, but the camera is 320×180" in said


def test_pin_takes_the_samples_for_a_watched_folder_that_is_still_empty(line):
    (inbox := line.folder / "in").mkdir()
    camera = {"source": str(inbox), "width": SIZE[0], "height": SIZE[1]}
    line.configure(cameras={"top": camera}, models=[spot_model("m")])
    assert main(["pin", str(line.path)]) == 2
    line.configure(cameras={"top": camera | {"samples": "known"}}, models=[spot_model("m")])
    assert main(["pin", str(line.path)]) == 0
    reference = reference_in(read_revision(line.path).camera_pins("top"))
    assert (reference.made_from, reference.pictures, reference.size) == ("samples", 12, SIZE)


@pytest.mark.parametrize(("keys", "made_from"), [({"samples": "known"}, "samples"), ({}, "live")])
def test_pin_works_beside_a_service_whose_folder_has_had_no_image_since_it_started(line, keys, made_from):
    inbox = line.folder / "known/good"
    camera = {"source": str(inbox), "width": SIZE[0], "height": SIZE[1], **keys}
    line.start(cameras={"top": camera}, models=[spot_model("m")])
    wait_for(lambda: line.status()["metrics"]["cameras"]["top"]["frames_inspected"] == 12)
    line.stop()
    line.start().wait_event("started", nth=2)
    pinned = line.cli("pin", "--new-reference")
    assert pinned.returncode == 0, pinned.stderr
    reference = reference_in(read_revision(line.path).camera_pins("top"))
    assert (reference.made_from, reference.pictures, reference.size) == (made_from, 12, SIZE)


def test_both_revisions_samples_count_and_results_are_cached_by_content(line):
    old = revised(line, spot_model("one"))
    new = revised(line, spot_model("two", below=18), samples=None)
    assert asyncio.run(needs_model(new, old))
    found = asyncio.run(compare(new, old))
    assert found.is_worse and "passes 1 known-bad sample that was caught before (bad/5.png)" in found.sentence

    (line.folder / "known").rename(line.folder / "moved")
    renamed = revised(line, spot_model("three"), spot_model("spare", below=18), samples="moved")
    assert not asyncio.run(needs_model(renamed, new))
    assert not asyncio.run(compare(renamed, new)).is_worse
    assert not asyncio.run(compare(renamed, old)).is_worse, "a new fallback has a price, but is not worse"
    with pytest.raises(UserError, match="known does not exist"):
        asyncio.run(compare(old, renamed))


def test_the_worker_that_takes_over_judges_the_samples_so_an_edit_loads_its_model_once(line):
    revised(line, spot_model("one", below=18))
    line.start().wait_status(proven=True)
    loads = line.folder / "loads"
    revised(line, spot_model("two", options={"below": 30, "loads_file": str(loads)}))
    assert line.cli("apply").returncode == 0
    line.wait_results(model="two")
    assert line.wait_event("config_applied")["data"]["samples"]["escapes"] == 0
    assert loads.read_text() == "loaded\n"


def test_cancelling_a_comparison_ends_its_process(line):
    old, new = revised(line, spot_model("one")), revised(line, line.faulty("slow", {"load_ms": 100_000}))

    def children():
        return [each for each in psutil.Process().children() if "edgeguard.samples.process" in each.cmdline()]

    async def cancel():
        task = asyncio.create_task(compare(new, old))
        while not children():
            await asyncio.sleep(0.02)
        [child] = children()
        task.cancel()
        await asyncio.wait([task])
        return child

    assert not psutil.wait_procs([asyncio.run(cancel())], 30)[1]


def test_pin_covers_each_product_keeps_references_and_records_prices(line, capsys):
    write_samples(line.folder / "other", seed=3, bad=0)
    products = {"a": {}, "b": {"cameras": {"top": {"samples": "other"}}, "models": [spot_model("only")]}}
    models = spot_model("heavy"), spot_model("light", below=14)
    revised(line, *models, products=products, playbook={"max_escape_share": 0.1})
    assert main(["pin", str(line.path)]) == 0
    assert (
        "camera top of product b has a new picture reference, from 12 good samples" in capsys.readouterr().err
    )
    first, second = read_revision(line.path).every_product()
    references = [reference_in(each.camera_pins("top")) for each in (first, second)]
    assert references[0].looks != references[1].looks and list(second.lock.models) == ["only"]
    assert "blurred" in references[0].model_limits and not references[1].model_limits

    findings = [each.message for each in check_samples(first, Runner(may_load=False))]
    price = "light passed 2 of 6 known-bad samples; heavy passed 0"
    assert f"{price}. That is over max_escape_share (10%), so it is never used." in findings

    # Another device has only the lock file. Its price holds until the model's settings change.
    shutil.rmtree(line.state_dir)
    assert lighter_model_cost(line.path, "light") == f"{price}."
    assert "light" not in known_rates(
        revised(line, models[0], spot_model("light", below=5), products=products)
    )


def test_a_live_reference_is_kept_unless_told_even_if_the_lock_is_damaged(device, capsys):
    def pinned(*flags):
        assert main(["pin", str(device.path), "--watch", "1s", *flags]) == 0
        return reference_in(read_revision(device.path).camera_pins("top"))

    device.configure(cameras={"top": device.sim_camera(fps=100)}, models=[device.faulty("only")])
    clean = pinned()
    device.steer("top", blur=2)
    assert pinned() == clean and "keeps its picture reference" in capsys.readouterr().err

    lock = device.path.with_suffix(".lock")
    tables = tomlkit.parse(lock.read_text())
    tables["cameras"]["top"]["picture"]["looks"][0]["cell_detail"] = "AAAA"
    lock.write_text(tomlkit.dumps(tables))
    assert main(["pin", str(device.path)]) == 2
    assert "cameras.top.picture.looks[0]" in capsys.readouterr().err
    lock.write_bytes(lock.read_bytes() + b"# \xff")
    assert main(["pin", str(device.path)]) == 2 and "would be lost" in capsys.readouterr().err
    sharpness = [each.looks[0].figures["sharpness"].typical for each in (pinned("--new-reference"), clean)]
    assert sharpness[0] < 0.8 * sharpness[1]


def test_a_lock_of_version_1_opens_and_the_doctor_says_what_is_unchecked(device):
    path = device.configure().path.with_suffix(".lock")
    path.write_text(text := "version = 1\n[cameras.top]\nwidth = 320\nheight = 180\n[models.heavy]\n")
    revision = read_revision(device.path)
    assert revision.contents.lock == text
    [finding] = check_pictures_of(
        "top", revision.config.cameras["top"], reference_in(revision.camera_pins("top")), sees_parts=False
    )
    assert finding.level == "warning" and "takes its own" in finding.message
    with pytest.raises(UserError, match="version 4, from a newer edgeguard"):
        parse_lock(path, "version = 4")


def test_the_cache_is_bounded_and_ignores_what_it_cannot_read(tmp_path, monkeypatch):
    monkeypatch.setattr("edgeguard.samples.cache._MAX_FILES", 3)
    cache = Cache(tmp_path)
    for number in range(6):
        cache.write(str(number), {"n": number})
    files = sorted((tmp_path / "samples").iterdir())
    assert len(files) == 3 and cache.read(files[0].stem)
    for path, text in zip(files, ['{"version": 1, "values": {"n": 1}}', "[]", "{"], strict=True):
        path.write_text(text)
        assert cache.read(path.stem) == {}
