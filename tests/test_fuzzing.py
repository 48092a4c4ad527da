"""No input breaks a parser of ours, or makes it slow. support/fuzzing.py says how that is tried."""

import re
import subprocess
import sys

import pytest

from support.device import environment
from support.fuzzing import Parser, faults
from support.waiting import FULL_SIZE


@pytest.mark.timeout(900)
def test_each_parser_takes_or_refuses_any_input_in_linear_time():
    command = [sys.executable, "-m", "support.fuzzing", "10000" if FULL_SIZE else "150"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_fuzzer_finds_a_crash_and_quadratic_time():
    assert "ValueError" in next(faults("crash", Parser(int, (), ["12"]), 20))
    quadratic = Parser(re.compile(r"://\S*@").search, (), ["a"], ("http://a/",))
    assert "in one piece" in next(faults("slow", quadratic, 0))
