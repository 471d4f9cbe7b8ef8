"""The long run of the fuzzers: `python -m tests.fuzz --networks --count 3000 --seed 0`.

Case N depends on the number N alone, so `--seed N --count 1` repeats it. With files, it runs
those saved cases instead.
"""

import argparse
import gc
import os
from pathlib import Path

from tests.fuzz.campaign import GENERATORS, failures


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    kinds = parser.add_mutually_exclusive_group()
    for kind in GENERATORS:
        kinds.add_argument(f"--{kind}s", dest="kind", action="store_const", const=kind)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first case")
    parser.add_argument("--seconds", type=float, default=120, help="CPU time allowed for a case")
    parser.add_argument("--clusters", type=int, help="their number, which is drawn otherwise")
    parser.add_argument("--failures", type=Path, default=Path("build/fuzz"), metavar="FOLDER")
    parser.set_defaults(kind="kernel")
    args = parser.parse_args()
    gc.freeze()  # Scanning what the imports made would take a third of the time.
    gc.set_threshold(50_000)
    items = args.files or range(args.seed, args.seed + args.count)
    noun, failed = "file" if args.files else args.kind, 0
    found = failures(args.kind, items, args.failures, args.seconds, args.clusters)
    for ran, failure in enumerate(found, 1):
        if failure is not None:
            failed += 1
            print(failure, flush=True)
        if ran % 100 == 0 and ran < len(items):
            print(f"{ran} {noun}s, {failed} failed", flush=True)
    print(f"{len(items)} {noun}s, {failed} failed, {sum(os.times()[:4]):.0f} CPU seconds")
    return int(failed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
