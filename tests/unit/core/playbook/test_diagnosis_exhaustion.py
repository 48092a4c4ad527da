import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard_sim.incidents import draw
from edgeguard_sim.incidents_device import made_up_noise
from edgeguard_sim.line_wafer import play, wafer_line
from support.playbook import DAY_S, HOUR_S, MB, anomalies, line, outcomes, reasons, seen

seeded = settings(derandomize=True, deadline=None, max_examples=15, database=None)
LEAK = ("exhaustion", "warning", "host_memory_leak")


def rss(megabytes_at, **reading):
    """Given the worker's age."""
    return lambda t_s, worker: seen(
        t_s, frames=1, rss_bytes=round(megabytes_at(t_s - worker.started_s) * MB), **reading
    )


@pytest.mark.parametrize("onset_s", [0, 20])
@pytest.mark.parametrize(
    ("name", "start", "per_s", "cause"),
    [
        ("rss_bytes", 200 * MB, 2 * MB, "host_memory_leak"),
        ("gpu_memory_bytes", 900 * MB, 5 * MB, "gpu_memory_leak"),
        ("open_fds", 20, 1, "descriptor_leak"),
    ],
)
def test_a_fast_leak_is_named_within_30_s_and_withdrawn_when_it_stops(onset_s, name, start, per_s, cause):
    def device(t_s, _):
        return seen(t_s, **{name: start + per_s * min(max(0, int(t_s) - onset_s), 45)})

    run = line(device).run(onset_s + 32)  # the worker takes 2 s to load
    assert anomalies(run) == [("exhaustion", "warning", cause)]
    assert [each.kind for _, each in run.run(onset_s + 65).reports] == ["anomaly", "anomaly_cleared"]
    assert len(run.run(HOUR_S, 5).reports) == 2


@seeded
@given(st.floats(2, 6.3), st.floats(0, 5), st.integers(0, 1000))
def test_the_handover_comes_shortly_before_the_limit(log_length_s, noise_mb, seed):
    length_s, rng = 10**log_length_s, random.Random(seed)
    device = rss(lambda age_s: 1200 + 1300 * age_s / length_s + rng.uniform(-noise_mb, noise_mb))
    run, highest = line(device, memory={"restart_above": "2.5GB"}), 0
    while not run.told("action_outcome"):
        highest = max(highest, run.step(max(1, length_s / 400)).reading.rss_bytes or 0)
    assert 2350 * MB < highest <= 2500 * MB
    assert (anomalies(run), reasons(run), outcomes(run)) == ([LEAK], [(0, "memory")], [True])
    t_s, forecast = run.reports[0]
    assert forecast.data["evidence"]["time_left_s"] == pytest.approx(length_s - t_s, rel=0.4)


def test_a_plateau_under_the_limit_is_left_alone():
    run = line(rss(lambda age_s: min(2450, 1200 + age_s / 60)), memory={"restart_above": "2.5GB"})
    assert [each.kind for _, each in run.run(3 * DAY_S, 300).reports] == ["anomaly", "anomaly_cleared"]


@pytest.mark.parametrize(
    "megabytes_at",
    [
        lambda age_s: 300 + 200 * (age_s > 40) + 200 * (age_s > 900),
        lambda age_s: 500 - 300 * math.exp(-age_s / 5),
        lambda age_s: 300 + 10 * (age_s % 12),
        lambda age_s: random.Random(age_s).gauss(1200, 40),
    ],
    ids=["steps", "warm-up", "saw-tooth", "noise"],
)
def test_these_are_no_leak(megabytes_at):
    assert line(rss(megabytes_at)).run(1500, 1).run(2 * DAY_S, 300).reports == []


def test_a_daily_rise_and_fall_is_mistaken_for_a_leak_once_at_most():
    run = line(rss(lambda age_s: 1000 - 100 * math.cos(age_s / DAY_S * math.tau))).run(12 * DAY_S, 600)
    assert len(anomalies(run)) <= 1


def test_a_leak_that_recurs_quickly_brings_the_lighter_model():
    def device(t_s, worker):
        return rss(lambda age_s: 200 + (0 if worker.rung else 5 * age_s))(t_s, worker)

    run = line(device, memory={"restart_above": "500MB"}).run(400, 1)
    assert reasons(run) == [(0, "memory")] * 3 + [(1, "memory")]


def test_descriptors_are_handed_over_before_they_run_out():
    def device(t_s, worker):
        open_fds = 20 + round(t_s - worker.started_s)
        assert open_fds < 1024
        return seen(t_s, frames=1, open_fds=open_fds, fd_limit=1024)

    run = line(device).run(1200, 1)
    assert (reasons(run), outcomes(run)) == ([(0, "descriptors")], [True])


def test_descriptors_that_rise_in_one_step_are_handed_over_too():
    def device(t_s, worker):
        return seen(t_s, frames=1, open_fds=1000 if worker.started_s < 60 <= t_s else 50, fd_limit=1024)

    run = line(device).run(600, 1)
    assert (reasons(run), outcomes(run)) == ([(0, "descriptors")], [True])


@pytest.mark.parametrize("name", ["rss_bytes", "gpu_memory_bytes"])
def test_with_no_limit_set_a_leaking_worker_goes_while_a_second_one_still_fits(name):
    def device(t_s, worker):
        used = round((1000 + t_s - worker.started_s) * MB)
        assert 4000 * MB - used > 1000 * MB
        return seen(t_s, frames=1, mem_available_bytes=4000 * MB - used, **{name: used})

    run = line(device).run(3000, 5)
    assert reasons(run) == [(0, "memory")]
    assert "memory_pressure" not in [cause for _, _, cause in anomalies(run)]


@pytest.mark.parametrize(("gpu_percent", "helped"), [(None, []), (50, [False])])
def test_memory_that_another_process_takes_costs_one_handover_at_most(gpu_percent, helped):
    def device(t_s, _):
        free = round((3000 - t_s) * MB)
        return seen(t_s, frames=1, rss_bytes=500 * MB, mem_available_bytes=free, gpu_percent=gpu_percent)

    run = line(device).run(2990, 2)
    assert anomalies(run)[0] == ("exhaustion", "warning", "memory_pressure")
    assert (outcomes(run), len(run.orders)) == (helped, len(helped))


def test_device_memory_over_85_percent_for_five_minutes_is_told():
    def device(t_s, _):
        full = 10 < t_s < 200 or 300 < t_s < 700
        return seen(t_s, ram_total_bytes=8000 * MB, ram_used_bytes=(7000 if full else 5000) * MB)

    run = line(device).run(800, 5)
    assert [(round(t_s, -1), each.kind) for t_s, each in run.reports] == [
        (600, "anomaly"),
        (700, "anomaly_cleared"),
    ]


def test_most_drawn_incidents_get_their_class():
    noises, right = made_up_noise(random.Random(0)), 0
    for seed in range(20):
        incident = draw(seed, noises)
        run = line(incident.device, mode="observe")
        for step_s in incident.steps_s():
            run.step(step_s)
        right += incident.true_class in ({each[0] for each in anomalies(run)} or {"none"})
    assert right >= 18


def test_the_guarded_wafer_line_names_both_causes_and_ends_on_the_better_model():
    run = wafer_line(2, guarded=True)
    assert max(each.reading.rss_bytes or 0 for each in play(run, 300)) <= 2500 * MB
    assert {cause for _, _, cause in anomalies(run)} == {"host_memory_leak", "input_size_changed"}
    assert reasons(run) == [(0, "memory")]
