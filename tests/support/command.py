"""`snitchc` in this process."""

import contextlib
import io
import json
from typing import NamedTuple

from snitch_backend.cli import main


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str

    @property
    def report(self):
        return json.loads(self.output)


def snitchc(*arguments):
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, output.getvalue(), errors.getvalue())


def succeed(*arguments):
    outcome = snitchc(*arguments)
    assert outcome.status == 0, outcome.errors
    return outcome


def fail(*arguments, status=1):
    """Gives the message, which must be the same in the JSON object and on standard error."""
    outcome = snitchc(*arguments, "--json")
    message = outcome.report["error"]
    assert outcome.status == status and "internal error" not in message, outcome
    assert outcome.errors.endswith(f"snitchc: error: {message}\n")
    return message
