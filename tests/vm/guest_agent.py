"""Runs in the guest, as root: shell commands come in on the second serial port, and outcomes go back."""

import json
import os
import subprocess
import tty

port = os.open("/dev/ttyS1", os.O_RDWR | os.O_NOCTTY)
tty.setraw(port)
with os.fdopen(port, closefd=False) as commands, os.fdopen(port, "w") as answers:
    print(json.dumps("up"), file=answers, flush=True)
    for line in commands:
        # Unlike the agent, what it starts may be killed for memory.
        command = ["choom", "-n", "0", "--", "bash", "-ec", json.loads(line)]
        ended = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        print(json.dumps([ended.returncode, ended.stdout, ended.stderr]), file=answers, flush=True)
