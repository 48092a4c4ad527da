"""Configs as text: the smallest, and a line's own that extends a site's."""

SMALLEST = """\
[device]
id = "line1"

[cameras.top]
source = "sim:wafer"
width = 1280
height = 720

[[models]]
name = "heavy"
path = "heavy.onnx"
"""
SITE = """\
[device]
state_dir = "states"
[cameras.top]
source = "clips/a.mp4"
width = 640
height = 360
restore_command = ["bin/reset", "a/b"]
options = { a = 1 }
[[models]]
name = "site"
path = "models/site.onnx"
labels = "labels.txt"
batch = 4
[playbook.latency]
p95_above = "60ms"
for = "1m"
"""
OWN = """\
extends = "site/site.toml"
[device]
id = "line1"
[cameras.top]
options = { b = 2 }
[playbook.latency]
for = "2m"
"""


def with_source(source, more=""):
    return SMALLEST.replace('"sim:wafer"', f'"{source}"\n{more}')
