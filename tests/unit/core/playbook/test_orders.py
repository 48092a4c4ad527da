"""Bars, prices, holds, optional orders, standing alarms, and baselines that share a document."""

import json
import random

import pytest

from edgeguard.config.playbook import PlaybookConfig
from edgeguard.core.playbook.baselines.baseline import merged
from edgeguard.core.playbook.core import Playbook
from edgeguard.core.playbook.decisions import Failure
from edgeguard.text.sentences import Sentence
from edgeguard_sim.line import Line
from support.playbook import DAY_S, HOUR_S, MB, alarms, line, reasons, seen

LATENCY = {"p95_above": "60ms", "for": "3s", "recover_after": "10s"}
WHY = "its labels differ"
NO_ROOM = Failure("no_room", "there is no memory for a second worker")


def healthy(t_s, _worker):
    return seen(t_s, frames=1)


def slow_until(until_s):
    return lambda t_s, worker: seen(t_s, 90 if worker.rung == 0 and t_s < until_s else 20)


def standing(run):
    return [each.data["reason"] for each in run.playbook.alarms]


def test_a_barred_model_is_passed_over_both_ways_and_a_switch_states_its_price():
    run = line(slow_until(15), rungs=3, latency=LATENCY)
    for _ in range(2):
        run.carry_out(run.playbook.bar(1, WHY))
    run.playbook.set_escape_rate(2, "It passed 2 of 40 bad samples.", {"escapes": 2})
    assert run.playbook.hold(1, 100, "Li asked for it") == []
    assert reasons(run.run(60)) == [(2, "latency"), (0, "recovered")]
    down, up = (each for _, each in run.told("model_switched"))
    assert down.message.endswith(" It passed 2 of 40 bad samples.")
    assert (down.data["price"], "price" in up.data) == ({"escapes": 2}, False)
    assert alarms(run) == standing(run) == ["model_barred"]
    run.playbook.lift_bar(1)
    assert standing(run) == []


def test_a_barred_model_that_runs_is_left_as_soon_as_another_loads():
    run = line(healthy, will_load=lambda t_s, order: order.rung == 1 or t_s > 300).run(5)
    run.carry_out(run.playbook.bar(1, WHY))
    assert sorted(standing(run.run(290))) == ["ladder_exhausted", "model_barred"]
    assert len(run.orders) < 15
    assert (run.run(420).worker.rung, standing(run)) == (0, ["model_barred"])


@pytest.mark.parametrize("seed", range(60))
def test_whatever_happens_no_barred_model_is_ordered_and_a_worker_is_on_its_way(seed):
    rng = random.Random(seed)
    load_fails, crashes = rng.random(), rng.random() / 5

    def device(t_s, _worker):
        extra = {"provider_fallback": "no GPU"}
        return seen(
            t_s, 90 if t_s // 30 % 2 else 20, frames=2, extra=extra, rss_bytes=rng.choice((3, 6)) * MB
        )

    run = line(
        device,
        rungs=3,
        will_load=lambda *_: rng.random() >= load_fails,
        latency=LATENCY,
        memory={"restart_above": "5MB"},
    )
    run.refuse = lambda order: NO_ROOM if order.is_optional and rng.random() < 0.5 else None
    playbook, bars, in_hand_s = run.playbook, rng.sample(range(3), 2), 0.0
    while run.t_s < 200:
        placed = len(run.orders)
        if bars and rng.random() < 0.03:
            run.carry_out(playbook.bar(bars.pop(), WHY))
        if rng.random() < 0.03:
            run.carry_out(playbook.hold(rng.randrange(3), run.t_s + 10, "Li asked for it"))
        if run.worker is not None and rng.random() < crashes:
            run.lose_worker(Failure("crash", "it was killed"), spare=rng.random() < 0.2)
        assert run.loading is None or not playbook.is_barred(run.loading[1].rung)
        run.step(1)
        assert not any(playbook.is_barred(order.rung) for _, order in run.orders[placed:])
        in_hand_s = run.t_s if run.worker or run.loading else in_hand_s
        assert run.t_s - in_hand_s <= 31
    assert all(isinstance(each.message, Sentence) for _, each in run.reports)


def test_with_every_model_barred_nothing_starts_until_a_bar_is_lifted():
    playbook = Playbook(PlaybookConfig(), ["heavy"])
    playbook.bar(0, WHY)
    run = Line(playbook, healthy).run(60)
    assert (run.worker, alarms(run)) == (None, ["ladder_exhausted"])
    playbook.lift_bar(0)
    assert run.run(65).worker.rung == 0


def test_a_hold_outlasts_a_restart_and_the_better_model_returns_when_it_ends():
    run = line(healthy)
    run.carry_out(run.playbook.start(1, held_until_s=30))
    assert (run.run(29).worker.rung, run.playbook.held) == (1, (1, 30))
    assert (run.run(33).worker.rung, run.playbook.held) == (0, None)


@pytest.mark.parametrize("is_fit", [True, False])
def test_a_hold_from_an_earlier_run_waits_until_its_model_has_been_measured(is_fit):
    run = line(healthy)
    run.playbook.withhold(1, "it has not been measured")
    run.carry_out(run.playbook.start(1, held_until_s=300))
    assert (run.run(20).worker.rung, run.playbook.held) == (0, (1, 300))
    run.playbook.lift_bar(1) if is_fit else run.carry_out(run.playbook.bar(1, WHY))
    assert (run.run(40).worker.rung, run.playbook.is_held) == (is_fit, is_fit)
    assert len(run.told("command")) == (not is_fit)


def test_no_room_is_told_once_and_is_not_held_against_the_model():
    run = line(slow_until(10), latency=LATENCY)
    run.refuse = lambda order: NO_ROOM if order.is_optional and run.t_s < 300 else None
    ((_, told),) = run.run(300).told("action_failed")
    assert (told.data["reason"], told.data["wanted_for"], run.worker.rung) == ("memory", "recovered", 1)
    assert run.run(316).worker.rung == 0


def test_a_worker_on_the_cpu_tries_the_gpu_quietly_and_less_and_less_often():
    def device(t_s, worker):
        return seen(
            t_s, frames=1, extra={"provider_fallback": "no GPU" if worker.started_s < HOUR_S else None}
        )

    run = line(device)
    run.refuse = lambda _: Failure("no_better", "it is on the CPU too") if 5 < run.t_s < HOUR_S else None
    assert run.run(HOUR_S, 10).reports == []
    assert [t_s for t_s, _ in run.orders] == pytest.approx([60, 180, 420, 900, 1860], abs=75)
    assert reasons(run.run(DAY_S / 8, 10)) == [(0, "provider")] * 6
    assert run.told("worker_restarted")[0][1].data["reason"] == "provider"


def test_memory_alarms_end_when_the_same_worker_gives_the_memory_back():
    def device(t_s, _worker):
        return seen(t_s, frames=1, rss_bytes=(700 if t_s < 100 else 300) * MB)

    run = line(device, rungs=1, memory={"restart_above": "500MB", "alert_above": "600MB"})
    assert standing(run.run(99, 1)) == ["memory_above_alert", "ladder_exhausted"]
    assert standing(run.run(101, 1)) == ["ladder_exhausted"]
    assert standing(run.run(165, 1)) == []


def learned(power_mode="15W", for_s=30, **options):
    run = line(lambda t_s, _: seen(t_s, power_mode=power_mode), rungs=1, playbook=options)
    return json.loads(json.dumps(run.run(for_s, 1).playbook.saved_baselines()))


def learned_s(document):
    return {key: round(each["latency_ms"]["learned_s"], -1) for key, each in document["rungs"].items()}


def test_products_share_a_document_and_each_notices_a_change_of_power_mode_by_itself():
    a, b = {"product": "a", "fingerprints": ["1"]}, {"product": "b", "fingerprints": ["2"]}
    stored = merged(None, learned(for_s=100, **a))
    stored = merged(stored, learned("25W", saved=stored, **b))
    assert learned_s(stored) == {"a/heavy": 90, "b/heavy": 20}
    assert learned_s(learned(saved=stored, **a)) == {"a/heavy": 110}
    assert learned_s(learned("25W", saved=stored, **a)) == {"a/heavy": 20}


def test_a_version_1_document_loads_whole_and_keeps_the_models_of_others():
    entry = learned(for_s=100)["rungs"]["heavy"]
    first = {key: value for key, value in entry.items() if key != "power_mode"}
    stored = {"version": 1, "power_mode": "15W", "rungs": {"heavy": first, "other": first}}
    own = Playbook(PlaybookConfig(), ["heavy"], saved=stored).saved_baselines()
    assert merged(stored, own) == {"version": 2, "rungs": {"heavy": entry, "other": entry}}
    assert learned_s(learned(saved=stored, product="a")) == {"a/heavy": 110}
