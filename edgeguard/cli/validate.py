"""Run every model on its cameras' samples, and count the bad ones that pass and the good ones that fail.

With --kept or --pictures, list the pictures whose verdict an edit or a new model would change.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgeguard.cli import arguments
from edgeguard.cli.products import product_named
from edgeguard.cli.text import Progress, say
from edgeguard.core.pictures import FOLDER, PARTS_FOLDER
from edgeguard.errors import UserError
from edgeguard.pinning.revision import Revision, read_revision
from edgeguard.samples import candidate
from edgeguard.samples.candidate import last_good
from edgeguard.samples.inspector import Inspector, ladder_of
from edgeguard.samples.runner import Runner
from edgeguard.samples.scoring import THRESHOLDS, Score, interval, score
from edgeguard.store.folder import is_in_use

_FILES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    arguments.add_json(parser)
    parser.add_argument("--camera", metavar="NAME", help="only this camera")
    parser.add_argument("--product", metavar="NAME", help="only this product")
    parser.add_argument(
        "--candidate", type=Path, metavar="FILE", help="try this model file in the best model's place"
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--kept",
        action="store_true",
        help="list the verdicts that would change, on the pictures that the service kept. Without "
        "--candidate, the edited config is compared with the last good revision",
    )
    which.add_argument("--pictures", type=Path, metavar="FOLDER", help="the same, on this folder's pictures")


def run(args: argparse.Namespace) -> int:
    revision = read_revision(args.config, needs_secrets=False, with_lock=False)
    runner = Runner(yields=is_in_use(revision.config.state_dir), on_progress=Progress())
    ladders = _chosen(revision, args.product, args.camera)
    if args.kept or args.pictures:
        rows, show = _trials(runner, revision, ladders, args), _show_trial
    else:
        rows, show = _scores(runner, ladders, args.candidate), _show_score
    for row in rows:
        if args.json:
            print(json.dumps(row), flush=True)
        else:
            show(row)
    return 0


def _chosen(revision: Revision, product: str | None, camera: str | None) -> list[list[Inspector]]:
    products = revision.every_product() if product is None else [product_named(revision, product)]
    ladders = [
        ladder_of(each, name) for each in products for name in each.config.cameras if camera in (None, name)
    ]
    if not ladders:
        raise UserError(
            f'there is no camera "{camera}"; the cameras are {", ".join(products[0].config.cameras)}'
        )
    return ladders


def _scores(runner: Runner, ladders: list[list[Inspector]], weights: Path | None) -> Iterator[dict[str, Any]]:
    listed = [(ladder, ladder[0].samples()) for ladder in ladders]
    if not any(samples for _, samples in listed):
        raise UserError(
            'no camera has samples. Add samples = "FOLDER" to its table, with good pictures in FOLDER/good '
            "and bad ones in any other subfolder"
        )
    for ladder, samples in listed:
        if not samples:
            print(f"note: {_where(_names(ladder[0]))} has no samples", file=sys.stderr)
            continue
        models = [(each.spec.name, each) for each in ladder]
        models += [(str(weights), candidate.with_weights(ladder[0], weights))] if weights else []
        for name, inspector in models:
            found = score(samples, runner.own_outcomes(inspector, samples))
            outcomes = runner.outcomes(inspector, samples, THRESHOLDS)
            table = {each: score(samples, outcomes, column) for column, each in enumerate(THRESHOLDS)}
            yield {
                **_names(inspector),
                "model": name,
                "good": found.good,
                "bad": found.bad,
                **_mistakes(found),
                "escape_interval": interval(len(found.escapes), found.bad),
                "false_reject_interval": interval(len(found.false_rejects), found.good),
                "escape_files": [str(path) for path in found.escapes],
                "false_reject_files": [str(path) for path in found.false_rejects],
                "thresholds": [{"threshold": at, **_mistakes(each)} for at, each in table.items()],
            }


def _mistakes(found: Score) -> dict[str, int | None]:
    return {
        "escapes": len(found.escapes) if found.bad else None,
        "false_rejects": len(found.false_rejects) if found.good else None,
    }


def _trials(
    runner: Runner, revision: Revision, ladders: list[list[Inspector]], args: argparse.Namespace
) -> Iterator[dict[str, Any]]:
    state_dir, old = revision.config.state_dir, None if args.candidate else last_good(revision)
    folders, has_pictures = [state_dir / FOLDER, state_dir / PARTS_FOLDER], False
    for best, *_ in ladders:
        paths = (
            candidate.pictures_in(args.pictures) if args.pictures else candidate.kept_by(best.camera, folders)
        )
        if not paths:
            continue
        has_pictures = True
        if args.candidate:
            present, new = best, candidate.with_weights(best, args.candidate)
        else:
            present, new = _present(best, old), best
        trial = candidate.try_candidate(runner, present, new, paths)
        yield {
            **_names(best),
            "model": present.spec.name,
            "candidate": str(args.candidate or new.spec.name),
            "pictures": trial.pictures,
            "changed": [change._asdict() for change in trial.changes],
            "skipped": trial.skipped,
        }
    if not has_pictures:
        hint = "" if args.pictures else "; set keep_pictures, or give --pictures FOLDER"
        raise UserError(f"there are no pictures in {args.pictures or state_dir}{hint}")


def _present(best: Inspector, old: Revision | None) -> Inspector:
    product = best.revision.file.product
    if old is not None and product is not None and product in old.file.products:
        old = old.for_product(product)
    if old is None or best.camera not in old.config.cameras:
        raise UserError(f"no earlier revision has inspected with camera {best.camera}; give --candidate FILE")
    return ladder_of(old, best.camera)[0]


def _names(inspector: Inspector) -> dict[str, Any]:
    return {"product": inspector.revision.file.product, "camera": inspector.camera}


def _where(row: dict[str, Any]) -> str:
    return f"camera {row['camera']}" + (f" of product {row['product']}" if row["product"] else "")


def _show_score(row: dict[str, Any]) -> None:
    say(f"{row['model']} on {_where(row)}")
    for title, key, total in (("Escapes", "escape", "bad"), ("False rejects", "false_reject", "good")):
        if not row[total]:
            say(f"  {title}: unknown, since there are no {total} samples")
            continue
        count, (low, high) = row[f"{key}s"], row[f"{key}_interval"]
        share = f"{count / row[total]:.1%}; 95% confidence interval {low:.1%} to {high:.1%}"
        say(f"  {title}: {count} of {row[total]} {total} samples ({share})")
        _show_some(row[f"{key}_files"])
    for title, key in (
        ("Threshold", "threshold"),
        ("Escapes", "escapes"),
        ("False rejects", "false_rejects"),
    ):
        cells = [each[key] for each in row["thresholds"]]
        say(f"  {title:<14}" + ("  unknown" if None in cells else "".join(f"{cell:>6}" for cell in cells)))
    say("")


def _show_trial(row: dict[str, Any]) -> None:
    counts = f"{len(row['changed'])} of {row['pictures']} verdicts change"
    say(f"{row['candidate']} in place of {row['model']} on {_where(row)}: {counts}")
    for change in row["changed"]:
        say(f"    {change['before']} -> {change['after']}  {change['file']}")
    _show_some([f"left out: {problem}" for problem in row["skipped"]])


def _show_some(lines: list[str]) -> None:
    for line in lines[:_FILES_SHOWN]:
        say(f"    {line}")
    if len(lines) > _FILES_SHOWN:
        say(f"    and {len(lines) - _FILES_SHOWN} more, which --json lists")
