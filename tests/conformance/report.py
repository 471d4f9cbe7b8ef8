"""What the verdicts become: the table of operators, and the forms that need no warning."""

import json
from collections import Counter, defaultdict
from importlib.metadata import version

from snitch_backend.importers.onnx_layer.forms import TESTED_FORMS

OUTCOMES = ("right", "refused", "wrong", "crashed", "hung")

_PAGE = """\
# Supported ONNX operators

`make conformance` writes this page, here with onnx {onnx}, onnxruntime {onnxruntime} and
IREE {iree}. [ONNX models](onnx.md#how-it-is-tested) describes the two suites.

| Suite | Cases | Right | Refused | Wrong | Crashed | Hung |
|---|---:|---:|---:|---:|---:|---:|
{totals}

The table gives the cases that are right, out of all, and the cause of the first that is not.

| Operator | Node tests | Random cases | Cause |
|---|---:|---:|---|
{rows}
"""


def is_random(verdict):
    return verdict["name"].startswith("random_")


def totals(verdicts):
    rows = []
    for title, random in ("ONNX's node tests", False), ("Random cases", True):
        counts = Counter(v["outcome"] for v in verdicts if is_random(v) == random)
        cells = [f"{counts[outcome]:,}" for outcome in OUTCOMES]
        cells[0] += f" ({counts['right'] / max(counts.total(), 1):.1%})"
        rows.append(f"| {title} | {counts.total():,} | {' | '.join(cells)} |")
    return "\n".join(rows)


def _cause(verdict):
    if "IREE cannot import" in verdict["detail"]:
        return "IREE cannot import it"
    cause = verdict["detail"].rpartition(": ")[2].partition(";")[0].replace("|", "\\|")
    return cause[0].upper() + cause[1:]


def _row(operator, verdicts):
    suites = ([v for v in verdicts if is_random(v) == random] for random in (False, True))
    shares = (f"{sum(v['outcome'] == 'right' for v in s)} / {len(s)}" if s else "" for s in suites)
    cause = next((_cause(v) for v in verdicts if v["outcome"] != "right"), "")
    return f"| `{operator}` | {' | '.join(shares)} | {cause} |"


def page(verdicts):
    by_operator = defaultdict(list)
    for verdict in verdicts:
        by_operator[verdict["operator"]].append(verdict)
    return _PAGE.format(
        onnx=version("onnx"),
        onnxruntime=version("onnxruntime"),
        iree=version("iree-base-compiler"),
        totals=totals(verdicts),
        rows="\n".join(_row(*entry) for entry in sorted(by_operator.items())),
    )


def write_tested_forms(verdicts):
    tested = defaultdict(set)
    for verdict in verdicts:
        for operator, forms in verdict.get("forms", ()):
            tested[operator].update(forms)
    lines = (f"{json.dumps(name)}: {json.dumps(sorted(tested[name]))}" for name in sorted(tested))
    TESTED_FORMS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
