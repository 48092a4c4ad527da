"""The Logix transport, against cpppo on loopback."""

import asyncio
import signal
import struct
import time
from contextlib import closing

import pytest

from edgeguard.cli import client
from edgeguard.config.station import PlcConfig
from edgeguard.service.child import until
from edgeguard.service.plc.link import Plc
from edgeguard.setup.plc import check_plc
from edgeguard_sim.plc import Timing
from support.cell import VERDICTS, Cell, conveyor_model
from support.cyclic_plc import Controller, CyclicPlc
from support.waiting import free_port, wait_for

# Slow and wide, so that a busy machine is not late.
TIMING = Timing(parts_a_second=1, scan_s=0.02, gate_after_s=1.0)
STATION = {"parts_by": "trigger", "deadline": "1s", "keep_pictures": {}}


def test_the_gates_block_and_the_service_work_together_through_restarts_of_either_side(device, tmp_path):
    def until_one(is_wanted, *, is_defective=False, challenge=0):
        plc.defective = is_defective
        return wait_for(
            lambda: is_wanted(part := plc.convey(1, challenge=challenge)[0]) and part,
            lambda: f"{plc.parts}\n{device.log}",
        )

    def until_a_pass():
        cell.wait_ready()
        return until_one(lambda part: part.passed_gate)

    def passes_or_is_taken(part):
        """A busy machine may cost a part. Its result would hide all later ones, unless it is taken."""
        if not part.passed_gate:
            plc.is_acknowledging = True
            wait_for(lambda: not controller.result[8], "the results to be taken")
            plc.is_acknowledging = False
        return part.passed_gate

    with closing(Controller(tmp_path / "tags").start()) as controller:
        controller.command[0] = 77  # left over from before edgeguard connected
        cell = Cell(
            device,
            ["top"],
            ("-400ms", "300ms"),
            {"product": "a"},
            station=STATION,
            plc={"logix": controller.address},
            quality={"challenges": {"dent": {"number": 7, "expect": "fail"}}},
            products={"a": {"number": 1}, "b": {"number": 2, "models": [conveyor_model("b", product=2)]}},
        )
        device.start()
        wait_for(lambda: controller.result[1] == 1, lambda: device.log)
        assert not client.ask(device.home, "plc")["triggers"]

        with closing(cell):
            plc = cell.plc = CyclicPlc(0, list(cell.camera_ports.values()), TIMING, controller=controller)
            until_a_pass()
            master = until_one(lambda part: part.verdict == 4, challenge=7)
            plc.product = 2
            wait_for(lambda: plc.is_ready and plc.registers[3] == 2, "the changeover")
            failed = until_one(lambda part: part.verdict == 2, is_defective=True)  # Only model b sees it.

            # The service dies while a pass shows. The PLC restarts, and gives a bad part that pass's number.
            plc.restart()
            wait_for(lambda: not plc.gate.LastNumber and plc.is_ready)
            plc.is_acknowledging = False
            cell.wait_ready()
            passed = until_one(passes_or_is_taken)
            device.process.kill()
            device.process.wait()
            wait_for(lambda: not plc.is_ready)  # The last write may still be on its way until then.
            stale = controller.result.tolist()
            assert stale[1] == stale[5] == 1 and stale[4] == stale[39] != 0
            plc.is_acknowledging = True
            plc.restart()
            while plc.gate.LastNumber != stale[7] or plc.parts[-1] is passed:
                assert not until_one(lambda _: True, is_defective=True).passed_gate
            assert controller.result.tolist() == stale
            device.start()
            until_a_pass()

            controller.close()
            alarm = device.wait_event("alarm", reason="plc_unavailable")
            assert controller.address in alarm["message"]
            controller.start()
            until_a_pass()
            wait_for(lambda: not device.status()["alarms"], device.status)
            assert client.ask(device.home, "plc")["usual_late_ms"] > 0
            device.stop()
            assert controller.result[1] == 0

    records = {record["part_id"]: record for record in cell.records()}
    assert records[master.part_id]["challenge"] == "dent" and not master.passed_gate
    assert records[failed.part_id]["product"] == "b" and not plc.mismatches
    assert not any(part.is_defective and part.passed_gate for part in plc.parts)
    assert all(
        VERDICTS[records[part.part_id]["verdict"]] == part.verdict
        for part in plc.parts
        if part.verdict and not part.challenge
    )


@pytest.fixture(scope="module")
def odd_tags(tmp_path_factory):
    tags = ("EG_Result=INT[50]", "EG_Command=INT[46]", "Wide=DINT[46]", "Short=INT[27]", "One=INT[1]")
    with closing(Controller(tmp_path_factory.mktemp("tags"), tags).start()) as controller:
        yield controller


@pytest.mark.parametrize(
    ("keys", "failures"),
    [
        ({}, []),
        ({"result_tag": "Gone", "command_tag": "Wide"}, ["no tag Gone", "Wide has the type DINT"]),
        ({"result_tag": "Short", "command_tag": "One"}, ["Short is too short", "One is too short"]),
        ({"logix": f"127.0.0.1:{free_port()}"}, ["does not answer (Connection refused)"]),
    ],
)
def test_the_doctor_names_what_is_wrong_with_each_tag(device, odd_tags, keys, failures):
    Cell(device, ["top"], plc={"logix": odd_tags.address} | keys)
    found = list(check_plc(device.config, None))
    assert [each.level for each in found] == (["fail"] * len(failures) or ["ok", "ok"])
    assert all(words in each.message for words, each in zip(failures, found, strict=False)), found


def link_to(address, reports):
    beats = iter(range(1, 30_000))
    plc = Plc(read=lambda: [next(beats), *[0] * 145], write=lambda *_: None, report=reports.append)
    plc.configure(PlcConfig(logix=address))
    return plc


def test_a_second_device_does_not_write_to_the_same_tag(odd_tags):
    async def run():
        with closing(link_to(odd_tags.address, reports := [])) as first:
            await until(lambda: first.last_poll_unix_s, 30)
            with closing(link_to(odd_tags.address, reports)):
                await until(lambda: reports, 30)
        return reports

    assert "Something else writes to the tag EG_Result" in asyncio.run(run())[0].message


def test_inspection_goes_on_while_the_controller_hangs(device, odd_tags):
    device.start(station={"parts_by": "frame", "deadline": "1s"}, plc={"logix": odd_tags.address})
    wait_for(lambda: device.status()["plc_polled_ts"])
    odd_tags.process.send_signal(signal.SIGSTOP)
    try:
        device.wait_results(20, result="clear")
        device.wait_event("alarm", reason="plc_unavailable")
        device.wait_results(5, result="clear")
        device.stop()
    finally:
        odd_tags.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("answer", [struct.pack("<HH", 0x65, 500), b"\1\0\0\0"])
def test_an_answer_that_is_cut_short_ends_in_an_alarm_and_another_try(answer):
    async def run():
        async def serve(reader, writer):
            tries.append(await reader.read(100))
            writer.write(answer)
            writer.close()

        tries, reports = [], []
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            with closing(link_to(f"127.0.0.1:{server.sockets[0].getsockname()[1]}", reports)) as plc:
                await until(lambda: plc.tick(time.monotonic()) or len(tries) > 1, 30)
        return len(tries), reports[0].data["reason"]

    assert asyncio.run(run()) == (2, "plc_unavailable")
