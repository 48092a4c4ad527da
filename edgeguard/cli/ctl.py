"""Give the running service a command. Every action is allowed here, whatever `mqtt.commands` says."""

import argparse
import base64
import json
from pathlib import Path
from typing import get_args

from edgeguard.cli import arguments, client
from edgeguard.cli.part_text import part_line
from edgeguard.cli.text import say
from edgeguard.config.locating import locate
from edgeguard.config.reporting import Action
from edgeguard.errors import UserError
from edgeguard.messages.commands import parse_command

_KEYS = (
    "model",
    "camera",
    "for",
    "product",
    "part_id",
    "record",
    "kind",
    "lot",
    "name",
    "relearn",
    "wait",
    "truth",
    "by",
    "label",
)
# These have commands of their own, and so no options here.
_MORE_KEYS = ("to", "from", "stop", "url", "serial", "shadow")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    actions = get_args(Action)
    parser.add_argument(
        "action", type=lambda text: text.lower().replace("-", "_"), choices=actions, metavar="ACTION",
        help=", ".join(actions),
    )  # fmt: skip
    parser.add_argument(
        "pairs", nargs="*", metavar="KEY=VALUE", help="another way to write the options below"
    )
    parser.add_argument("--model", metavar="NAME", help="for hold_model")
    parser.add_argument("--camera", metavar="NAME", help="for snapshot and picture, or to choose its worker")
    parser.add_argument("--product", metavar="NAME", help="for select_product")
    parser.add_argument("--part-id", metavar="ID", help="for trigger, find_part and picture")
    parser.add_argument("--record", metavar="ID", help="for picture: the id of a part's record")
    parser.add_argument("--kind", metavar="KIND", help="for picture: reference, drift, live or shadow")
    parser.add_argument("--lot", metavar="LOT", help='for set_lot; "" ends the lot')
    parser.add_argument("--name", metavar="NAME", help="for challenge")
    parser.add_argument(
        "--relearn",
        action="store_const",
        const=True,
        help="for reset_alarms: learn the normal reject rate anew",
    )
    parser.add_argument("--wait", action="store_const", const=True, help="for trigger: wait for the verdict")
    parser.add_argument(
        "--for", metavar="D", help="how long: for hold_model and maintenance (default: 1h), and profile (5s)"
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="for snapshot and picture; default: ACTION-SEQ.jpg"
    )
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    command = {key: vars(args)[key] for key in _KEYS if vars(args).get(key) is not None}
    for pair in args.pairs:
        key, _, value = pair.partition("=")
        if key not in (*_KEYS, *_MORE_KEYS) or not (value or pair == "lot="):
            raise UserError(f'"{pair}" should be like model=NAME, product=NAME, part_id=ID or for=30m')
        command[key] = value
    command["action"] = args.action
    parse_command(json.dumps(command))
    reply = client.ask(locate(args.config), "command", timeout_s=None, command=command)
    if args.json:
        print(json.dumps(reply, ensure_ascii=False))
    if not reply["ok"]:
        raise UserError(reply["message"])
    written = [reply["data"].get(key) for key in ("file", "flame_graph")]
    if args.action in ("snapshot", "picture") and (args.output or not args.json):
        which = command.get("kind") or reply["data"]["seq"]
        written = [args.output or Path(f"{args.action}-{which}.jpg")]
        try:
            written[0].write_bytes(base64.b64decode(reply["data"]["jpeg_base64"]))
        except OSError as error:
            raise UserError(f"{written[0]} cannot be written: {error.strerror}") from None
    if not args.json:
        parts = map(part_line, reply["data"].get("parts", ()))
        for line in (reply["message"], *parts, *filter(None, written)):
            say(str(line))
    return 0
