"""Brokers that refuse something, and the ledger's copy at the far end. All against a real Mosquitto."""

import json
import random
import time
from contextlib import closing, contextmanager

import psutil
import pytest

from edgeguard.config.reporting import MqttConfig
from edgeguard.reporting import broker as reporting
from edgeguard.reporting.deliveries import Deliveries, Delivery
from edgeguard.reporting.mqtt_login import Login
from edgeguard.reporting.results import RunIdentity
from edgeguard.setup.broker import check_broker
from edgeguard.storage import records
from edgeguard.storage.coverage import periods, stretches
from edgeguard.storage.database import reading
from edgeguard.storage.records import OutboxMessage, Span
from edgeguard.storage.writer import StoreWriter
from support.broker import Broker
from support.waiting import wait_for

OPEN = "allow_anonymous true\n"


@contextmanager
def running(state_dir, url, **mqtt):
    """The device's side, with `until` in place of the supervisor's loop."""
    reports = []
    store = StoreWriter(state_dir, reports.append)
    side = reporting.Broker(
        RunIdentity("line1", None, "revision"), store, will=lambda: '{"state": "offline"}',
        wake=lambda: None, report=reports.append, on_command=print,
    )  # fmt: skip
    side.store, side.reports = store, reports
    side.until = lambda condition: wait_for(lambda: side.pump() or condition(), lambda: side.trouble)
    store.start()
    side.configure(MqttConfig(url=url, **mqtt))
    try:
        yield side
    finally:
        side.configure(None)
        store.close(5)


def test_a_login_opens_no_socket_that_nobody_reads(tmp_path):
    with closing(Broker(tmp_path, OPEN).start()) as broker:
        known = {each.laddr for each in psutil.Process().net_connections()}
        client = Login(MqttConfig(url=broker.url), "line1", will=str).connect()
        opened = [each for each in psutil.Process().net_connections() if each.laddr not in known]
        client.disconnect()
    assert len(opened) == 1


@pytest.mark.parametrize("tells_its_limit", [True, False])
def test_a_message_that_is_too_large_is_set_aside_and_the_rest_go_on(tmp_path, monkeypatch, tells_its_limit):
    if not tells_its_limit:  # As a broker without MQTT 5.
        monkeypatch.setattr(Login, "max_packet_bytes", lambda _: None)
    large, outcomes = json.dumps({"seq": "x" * 20_000}), []
    with closing(Broker(tmp_path, f"{OPEN}max_packet_size 8192").start()) as broker:
        heard = broker.listen()
        with running(tmp_path, broker.url) as side:
            for seq in range(5):
                payload = large if seq == 2 else json.dumps({"seq": seq})
                side.keep(OutboxMessage(str(seq), "detection", "results/top", payload))
            side.until(lambda: heard.messages("results/top", seq=4))
            for payload in [large] * tells_its_limit + ["{}"]:
                assert side.deliver("parts", payload, outcomes.append)
            side.until(lambda: True in outcomes)
            (report,) = side.reports
            assert report.data["reason"] == "message_refused" and side.alarms == [report]
            assert outcomes == [False] * tells_its_limit + [True]
        assert list(dict.fromkeys(each["seq"] for each in heard.messages("results/top"))) == [0, 1, 3, 4]
        if tells_its_limit:
            assert "up to 8.19 kB" in list(check_broker(MqttConfig(url=broker.url)))[-1].message
    assert json.loads((tmp_path / "refused.jsonl").read_text().splitlines()[0])["payload"] == large
    with reading(tmp_path) as database:
        assert not list(records.read_outbox(database))


@pytest.mark.parametrize("seed", range(5))
def test_only_what_the_broker_refuses_is_set_aside_when_connections_also_break(seed):
    chance, deliveries, ended = random.Random(seed), Deliveries(), []
    refused = set(chance.sample(range(300), 10))
    for number in range(300):
        deliveries.add(Delivery("a", str(number), lambda is_taken, n=number: ended.append((n, is_taken))))
    broke = False
    while deliveries:
        sent = []
        while delivery := deliveries.next_to_send():
            deliveries.sent(number := int(delivery.payload), delivery)
            sent.append(number)
        for number in sent:
            broke = not broke and chance.random() < 0.05
            if number in refused or broke:
                if set_aside := deliveries.connection_ended():
                    set_aside.on_done(False)
                break
            deliveries.acknowledged(number)
    assert ended == [(number, number not in refused) for number in range(300)]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("retain_available false", "does not allow retained messages"),
        ("max_qos 0", "does not allow QoS 1"),
        ("max_qos 0\nretain_available false", "neither retained messages nor QoS 1"),
        ("clientid_prefixes plant-", "mqtt.client_id"),
    ],
)
def test_the_service_and_the_doctor_name_what_a_broker_lacks(tmp_path, settings, cause):
    with closing(Broker(tmp_path, OPEN + settings).start()) as broker:
        (finding,) = check_broker(MqttConfig(url=broker.url))
        assert finding.level == "fail" and cause in finding.message
        with running(tmp_path, broker.url) as side:
            assert cause in side.until(lambda: side.trouble)
            if "client_id" in cause:
                side.configure(config := MqttConfig(url=broker.url, client_id="plant-3"))
                side.until(lambda: side.is_connected)
                side.configure(None)
                assert [each.level for each in check_broker(config)] == ["ok"]


def test_the_ledgers_place_is_not_written_for_each_page_but_outlasts_a_clean_stop(tmp_path, broker):
    def stored_place():
        with reading(tmp_path) as database:
            return records.read_document(database, records.LEDGER_DOCUMENT)["sent"]

    heard = broker.listen()
    with running(tmp_path, broker.url) as side:
        side.store.write(records.start_run("run", 0))
        for minute in range(1, 5):
            side.store.write(
                records.add_span("run", Span("top", 60 * minute, 60 * minute + 60, {"heavy": 1}))
            )
            side.until(lambda minute=minute: heard.messages("ledger", through=minute))
        assert stored_place() == 1
        side.close(5)
    assert stored_place() == 4
    assert [span["position"] for page in heard.messages("ledger") for span in page["spans"]] == [1, 2, 3, 4]


def test_a_copy_of_the_ledger_gives_the_same_coverage_through_outages_and_crashes(tmp_path, broker):
    chance, now_s = random.Random(3), time.time() - 86_400

    def play(side, run_id, minutes, *, stops_cleanly):
        nonlocal now_s
        side.store.write(records.start_run(run_id, now_s))
        for _ in range(minutes):
            counts = chance.choice([({"heavy": 1800}, {}), ({"light": 9}, {"overload": 5})])
            side.store.write(records.add_span(run_id, Span("top", now_s, now_s := now_s + 60.1, *counts)))
        if stops_cleanly:
            side.store.write(records.stop_run(run_id, now_s))
        now_s += 100

    def copy_is_whole(listener):
        spans, runs, have = {}, {}, 0
        for page in listener.messages("ledger"):
            have = max(have, page["through"]) if page["after"] <= have else have
            spans |= {each["position"]: Span(*list(each.values())[2:]) for each in page["spans"]}
            runs |= {each["run_id"]: (each["started_s"], each["stopped_s"]) for each in page["runs"]}
        copied = periods(
            [spans[key] for key in sorted(spans)], sorted(runs.values()), 0, now_s, is_running=False
        )
        with reading(tmp_path) as database:
            return have == 230 and list(copied) == stretches(database, "top", 0, now_s, is_running=False)

    heard = broker.listen()
    with running(tmp_path, broker.url) as side:
        play(side, "first", 100, stops_cleanly=False)
        side.until(lambda: heard.messages("ledger", through=100))
    with closing(Broker(tmp_path)) as absent, running(tmp_path, absent.url) as side:
        for number, minutes in enumerate((50, 0, 0, 70)):
            play(side, f"cut off {number}", minutes, stops_cleanly=number % 3 == 0)
    with running(tmp_path, broker.url) as side:
        play(side, "last", 10, stops_cleanly=True)
        side.until(lambda: copy_is_whole(heard))
        newcomer = broker.listen()
        for request in ("[" * 3000, '{"after": 1e99}', '{"after": 0}'):
            newcomer.client.publish("edgeguard/line1/ledger_requests", request, qos=1)
        side.until(lambda: copy_is_whole(newcomer))
    assert max(len(payload) for _, payload in heard.heard) < 8000
