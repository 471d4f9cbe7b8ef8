"""The file that `tune` writes and `--plans` reads (docs/exploring.md#tuning)."""

import json
from collections.abc import Mapping
from typing import Any

from snitch_backend.errors import InputError
from snitch_backend.files import StrPath, read_toml
from snitch_lowering.plan.given_plans import CHOICES, NONE

Plans = Mapping[str, Mapping[str, Any]]
"""The fields of a plan, by the name of its dispatch."""

FORMAT_VERSION = 1
_MOST_BYTES = 1 << 22
_LISTS = ("tiles", "harts", "padded")


def _is_natural(value: Any) -> bool:
    return type(value) is int and value >= 0


def _checked(place: str, key: str, value: Any) -> Any:
    if key in _LISTS:
        if isinstance(value, list | tuple) and all(map(_is_natural, value)):
            return sorted(value) if key == "padded" else list(value)
        raise InputError(f"{place}: `{key}` must be a list of integers that are not negative")
    if key not in CHOICES:
        raise InputError(f"{place}: unknown field `{key}`; they are tiles, {', '.join(CHOICES)}")
    if key == "cyclic":
        wanted, valid = "true or false", type(value) is bool
    elif key in ("packed", "interleaved"):
        wanted, valid = f'the number of a loop, or "{NONE}"', value == NONE or _is_natural(value)
    else:
        wanted, valid = "an integer that is not negative", _is_natural(value)
    if not valid:
        raise InputError(f"{place}: `{key}` must be {wanted}, not {value!r}")
    return value


def read_plans(plans: Plans | StrPath | None) -> dict[str, dict[str, Any]]:
    if plans is None or isinstance(plans, Mapping):
        place, table = "plans", dict[str, Any](plans or {})
    else:
        place, table = str(plans), read_toml(plans, _MOST_BYTES)
    if (version := table.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{place}: `format_version` is {version!r}, but this release reads {FORMAT_VERSION}"
        )
    for name, fields in table.items():
        if not isinstance(fields, Mapping):
            raise InputError(f"{place}: `{name}` must be a table of fields, as `tune` writes it")
    return {
        name: {key: _checked(f"{place}: {name}", key, value) for key, value in fields.items()}
        for name, fields in table.items()
    }


def plans_text(plans: Plans, remarks: Mapping[str, str]) -> str:
    lines = [
        "# For `snitchc run --plans`. A field or a table that you delete is left to the compiler.",
        f"format_version = {FORMAT_VERSION}",
    ]
    for name, fields in plans.items():
        lines += ("", f"[{json.dumps(name)}]" + f"  # {remarks.get(name)}" * (name in remarks))
        lines += (f"{key} = {json.dumps(value)}" for key, value in fields.items())
    return "\n".join(lines) + "\n"
