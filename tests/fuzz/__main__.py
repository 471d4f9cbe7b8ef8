"""The long run of the fuzzers: `python -m tests.fuzz --count 5000 --seed 0`.

Kernel N depends on the number N alone, so `--seed N --count 1` repeats it. With files, it runs
those saved cases instead.
"""

import argparse
import gc
import time
from pathlib import Path

from tests.fuzz.cases import Case, describe
from tests.fuzz.choices import Choices
from tests.fuzz.graphs import random_graph
from tests.fuzz.kernels import random_kernel


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--graphs", action="store_true", help="graphs on tensors, not kernels")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first kernel")
    parser.add_argument("--keep-going", action="store_true", help="do not stop at a failure")
    parser.add_argument("--failures", type=Path, default=Path("build/fuzz"), metavar="FOLDER")
    args = parser.parse_args()
    gc.freeze()  # Scanning what the imports made would take a third of the time.
    gc.set_threshold(50_000)
    kind, generate = ("graph", random_graph) if args.graphs else ("kernel", random_kernel)
    ran = failed = in_a_row = longest = 0
    for item in args.files or range(args.seed, args.seed + args.count):
        case = Case.load(item) if args.files else generate(Choices.seeded(item))
        ran += 1
        try:
            case.check()
            in_a_row += 1
            longest = max(longest, in_a_row)
        except Exception as error:
            failed, in_a_row = failed + 1, 0
            path = item if args.files else args.failures / f"{kind}_{item}.mlir"
            if not args.files:
                case.save(path)
            print(f"{path}: {describe(case, error)}", flush=True)
            if not (args.keep_going or args.files):
                break
        if ran % 100 == 0:
            print(f"{ran} {kind}s, {failed} failed", flush=True)
    print(
        f"{ran} {kind}s, {failed} failed, {longest} right in a row,"
        f" {time.process_time():.0f} CPU seconds"
    )
    return int(failed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
