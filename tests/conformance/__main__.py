"""Run ONNX's node tests and the random cases. A whole run writes the page and the tested forms."""

import argparse
import json
import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.conformance import report
from tests.conformance.differential import OPERATORS, differential_cases
from tests.conformance.judge import judge
from tests.conformance.standard import standard_cases

PAGE = Path("docs/onnx-operators.md")
LOG = Path("build/conformance.jsonl")
LEAST_SHARE_RIGHT = 0.85


def main():
    parser = argparse.ArgumentParser("python -m tests.conformance", description=__doc__)
    add = parser.add_argument
    add("operators", nargs="?", default="", help="a regular expression (default: all)")
    add("--seed", type=int, default=0, help="of the random cases")
    add("--emulate-random", action="store_true", help="compile those too, not only import them")
    add("--resume", action="store_true", help=f"skip the cases that {LOG} has as right")
    add("-j", "--jobs", type=int, help="processes (default: one for each core)")
    args = parser.parse_args()

    chosen = re.compile(args.operators).search
    work = [(case, True) for case in standard_cases() if chosen(case.operator)]
    random = differential_cases(args.seed, filter(chosen, OPERATORS))
    work += ((case, args.emulate_random) for case in random)
    LOG.parent.mkdir(exist_ok=True)
    logged = map(json.loads, LOG.read_text().splitlines()) if args.resume and LOG.exists() else ()
    known = {verdict["name"]: verdict for verdict in logged}

    def is_done(case, emulate):
        verdict = known.get(case.name)
        return verdict and verdict["outcome"] == "right" and verdict["emulated"] >= emulate

    left = [job for job in work if not is_done(*job)]
    # onnxruntime has started threads by now, which a fork would not take along.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(args.jobs, context) as pool, LOG.open("a", buffering=1) as log:
        for verdict in pool.map(judge, *zip(*left, strict=True)):
            known[verdict["name"]] = verdict
            print(json.dumps(verdict), file=log)
            if verdict["outcome"] != "right":
                print(verdict["outcome"], verdict["name"], verdict["detail"][:300], flush=True)

    verdicts = [known[case.name] for case, _ in work]
    print(report.totals(verdicts))
    failed = any(verdict["outcome"] not in ("right", "refused") for verdict in verdicts)
    if args.operators:
        return failed
    PAGE.write_text(report.page(verdicts))
    if not failed:
        report.write_tested_forms(verdicts)
    right = [v["outcome"] == "right" for v in verdicts if not report.is_random(v)]
    return failed or sum(right) < LEAST_SHARE_RIGHT * len(right)


if __name__ == "__main__":
    sys.exit(main())
