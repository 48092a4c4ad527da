"""Runs many seeds, or tells the story of one: `python -m proofs.simulation --first 17 --seeds 1`."""

import argparse
import sys
import traceback
from collections import Counter
from functools import partial
from multiprocessing import Pool
from statistics import median

from proofs.simulation.run import FAULTS_A_SEED, Run


def play(seed, tells_story):
    """Gives the time of recovery, or None if the seed has failed; and what has happened."""
    run, recovery_s = Run(seed), None
    try:
        recovery_s = run.play()
    except Exception as error:
        print(f"seed {seed}: {error!r}"[:200], flush=True)
        if tells_story:
            print(*(f"{at_s:9.3f}  {text}"[:220] for at_s, text in run.story), sep="\n", flush=True)
            traceback.print_exc()
    return recovery_s, run.witness.events + run.witness.totals + Counter(waited_a_day=run.has_waited_a_day)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=10_000)
    args = parser.parse_args()
    with Pool() as pool:
        seeds = range(args.first, args.first + args.seeds)
        played = pool.map(partial(play, tells_story=args.seeds == 1), seeds, chunksize=20)
    recoveries_s = [each for each, _ in played if each is not None]
    totals, failed = sum((counts for _, counts in played), Counter()), args.seeds - len(recoveries_s)
    print(f"{args.seeds} seeds, {args.seeds * FAULTS_A_SEED} faults, {failed} failed (simulated)")
    print(", ".join(f"{name} {count}" for name, count in totals.most_common()))
    if recoveries_s:
        median_s, worst_s = median(recoveries_s), max(recoveries_s)
        print(
            f"The best models were back after {median_s:.1f} s at the median, and {worst_s:.1f} s at worst."
        )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
