"""MQTT that loses nothing, against a real Mosquitto."""

import random
import signal
import subprocess
from contextlib import closing

import psutil
import pytest

from edgeguard.publish.outbox import Outbox
from edgeguard.store.records import OutboxMessage
from support.broker import Broker
from support.cable import Cable
from support.device import Device
from support.waiting import FULL_SIZE, need, wait_for


def test_the_outbox_keeps_order_drops_the_least_important_and_says_so():
    stored = []
    outbox = Outbox(50, [], stored.append)
    kinds = ["critical", "info", "detection", "warning", "info", "critical", "detection", "critical"]
    for number, kind in enumerate(kinds):
        outbox.add(OutboxMessage(str(number), kind, "events", "x" * 10))

    overflow = outbox.overflow(0)
    assert overflow.data["shed"] == {"info": 2, "warning": 1} and outbox.overflow(1) is None
    waiting = list(iter(lambda: outbox.next_to_send(lambda _topic: True), None))
    assert [message.id for message in waiting] == ["0", "2", "5", "6", "7"]
    outbox.remove(waiting[0])
    assert [values for _, values in stored] == [("1",), ("4",), ("3",), ("0",)]
    assert outbox.standing_alarm is overflow
    for message in waiting[1:]:
        outbox.remove(message)
    assert outbox.overflow(2) is None and outbox.standing_alarm is None


@pytest.mark.timeout(900)
def test_no_event_is_lost_or_reordered_across_broker_kills_cuts_and_sigkills(device, tmp_path):
    rounds, events_a_round = (60, 17) if FULL_SIZE else (3, 10)
    # Saved at each change, or the broker itself would lose what it had acknowledged.
    durable = (
        f"persistence true\npersistence_location {tmp_path}/\nautosave_interval 1\nautosave_on_changes true"
    )
    with (
        closing(Cable()) as cable,
        closing(Broker(tmp_path, f"allow_anonymous true\n{durable}", cable).start()) as broker,
    ):
        heard = broker.listen("edgeguard/+/events", session="auditor")
        device.start(mqtt={"url": broker.url, "keepalive": "1s"}, wrapper=cable.inside).wait_results()
        heard.wait("events", kind="started")
        chance = random.Random(6)
        for number in range(rounds):
            fault, fault_at = (
                ("broker", "cable", "supervisor")[number % 3],
                chance.randrange(events_a_round - 2),
            )
            for count in range(events_a_round):
                device.command("release_model")
                if count == fault_at:
                    broker.kill() if fault == "broker" else cable.cut()
            if fault == "cable":
                wait_for(lambda: "broker" in " ".join(device.status()["notes"]))
            assert not device.missed()
            if fault == "supervisor":
                device.close()
                device.start(wrapper=cable.inside).wait_results()
            broker.start() if fault == "broker" else cable.mend()
            last = device.events()[-1]["id"]
            heard.wait("events", id=last)

        stored = [event["id"] for event in device.events()]
        heard.wait("events", id=stored[-1])
        arrived = [event["id"] for event in heard.messages("events")]
        print(f"{len(stored)} events, {len(arrived) - len(stored)} repeats")
        assert len(stored) > rounds * events_a_round
        assert list(dict.fromkeys(arrived))[: len(stored)] == stored


@pytest.fixture
def roomy_broker(tmp_path):
    """By default Mosquitto drops what is over 1,000 messages behind for a subscriber."""
    with closing(Broker(tmp_path, "allow_anonymous true\nmax_queued_messages 0").start()) as broker:
        yield broker


def test_with_the_broker_frozen_memory_is_flat_and_detections_are_kept(device, roomy_broker):
    broker = roomy_broker
    # Not the flood too: this process would have to read all of that before the last detection.
    heard = broker.listen("edgeguard/+/results/top", session="gate")
    camera = {"source": "plugin:support.cameras:Numbered", "width": 64, "height": 48, "check_black": False}
    device.start(
        cameras={"top": camera | {"fps": 20}, "flood": camera | {"fps": 1000, "width": 16, "height": 16}},
        models=[device.faulty("heavy", {"echo_pixel": True, "delay_ms": 30})],
        inference={"max_frame_age": "200ms"},
        mqtt={"url": broker.url, "keep_detections": True, "keepalive": "10m"},
    )
    heard.wait("results/top", result="detected")
    wait_for(lambda: device.status()["metrics"], "the first metrics")

    def rss_after_dropping(count):
        wait_for(lambda: device.status()["metrics"]["messages_dropped"] > count, timeout_s=100)
        memory = psutil.Process(device.process.pid).memory_info()
        print(f"RSS is {memory.rss} bytes, of which {memory.shared} are pages of files")
        return memory.rss

    broker.process.send_signal(signal.SIGSTOP)
    first = rss_after_dropping(1000)
    grown = rss_after_dropping(40_000 if FULL_SIZE else 5000) - first
    broker.process.send_signal(signal.SIGCONT)

    print(f"grew by {grown} bytes")
    assert grown < 2**20 * (3 if FULL_SIZE else 1)
    detected = [
        each["seq"]
        for each in list(device.results)
        if (each["camera"], each["result"]) == ("top", "detected")
    ]
    heard.wait("results/top", seq=detected[-1])
    assert set(detected) <= {each["seq"] for each in heard.messages("results/top")}


def test_two_devices_with_one_id_both_say_so_and_a_late_will_is_overwritten(device, broker, tmp_path):
    heard = broker.listen()
    run_id = device.start(mqtt={"url": broker.url}).wait_status(inspecting=True)["run_id"]
    heard.wait("status", inspecting=True)
    with closing(Device(tmp_path / "twin")) as twin:
        twin.start(mqtt={"url": broker.url})
        for each in (device, twin):
            assert "same device.id" in each.wait_event("alarm", reason="duplicate_device_id")["message"]
    heard.wait("status", state="offline")
    wait_for(lambda: heard.messages("status")[-1]["run_id"] == run_id)


@pytest.fixture
def certificates(tmp_path):
    def make(name, *more):
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        command = [need("openssl"), "req", "-x509", *key, "-subj", f"/CN={name}", *files, *more]
        subprocess.run(command, check=True, capture_output=True)

    for authority in ("ca", "stranger"):
        make(authority, "-addext", "keyUsage=keyCertSign")
    signed = [
        "-CA",
        tmp_path / "ca.pem",
        "-CAkey",
        tmp_path / "ca.key",
        "-addext",
        "basicConstraints=CA:false",
    ]
    make("broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    make("line1", *signed)
    return tmp_path


def test_tls_and_a_login_work_and_each_refusal_is_explained(device, certificates):
    (passwords := certificates / "passwords").write_text("line1:right-word\n")
    passwords.chmod(0o600)
    subprocess.run([need("mosquitto_passwd"), "-U", passwords], check=True, capture_output=True)
    settings = (
        f"cafile {certificates}/ca.pem\ncertfile {certificates}/broker.pem\n"
        f"keyfile {certificates}/broker.key\nrequire_certificate true\npassword_file {passwords}"
    )
    files = {"ca_file": "ca.pem", "cert_file": "line1.pem", "key_file": "line1.key"}
    files = {key: str(certificates / name) for key, name in files.items()}

    def log_in(client):
        client.tls_set(*files.values())
        client.username_pw_set("line1", "right-word")

    with closing(Broker(certificates, settings).start()) as broker:
        heard = broker.listen(prepare=log_in)
        good = {
            "url": broker.url.replace("mqtt", "mqtts"),
            "username": "line1",
            "password": "right-word",
            **files,
        }
        wrong = {
            "is not trusted": good | {"ca_file": str(certificates / "stranger.pem")},
            "refused the login": good | {"password": "wrong-word"},
            "mqtt.cert_file": {
                key: value for key, value in good.items() if key not in ("cert_file", "key_file")
            },
        }
        device.start().wait_results()
        for words, mqtt in wrong.items():
            device.configure(mqtt=mqtt).process.send_signal(signal.SIGHUP)
            wait_for(lambda words=words: words in " ".join(device.status()["notes"]), device._describe(words))
            wait_for(lambda words=words: words in device.log)
        device.configure(mqtt=good).process.send_signal(signal.SIGHUP)

        wait_for(lambda: len(heard.messages("events", kind="config_applied")) == 4)
        assert heard.wait("status", inspecting=True) and heard.wait("results/top")
        assert not device.missed() and "-word" not in device.log
