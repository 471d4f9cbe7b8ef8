"""What the compiler and the emulator cost on the host."""

import platform
import tempfile
from pathlib import Path

from cpuinfo import get_cpu_info

from bench.compile_loads import LOADS
from bench.markdown import against, paragraph, table
from bench.measuring import NSNET2, generated_cases, measure, measured, write_case
from bench.usage import checked_run

COMMAND_GOAL_SECONDS = {"kernels/dispatch_1": 5, NSNET2: 30}


def _row(label: str, seconds: float, goal_seconds: float | None) -> list[str | None]:
    if goal_seconds is None:
        return [label, f"{seconds:.2f}", None]
    return [label, f"{seconds:.2f}", against(f"{goal_seconds:.3g}", seconds <= goal_seconds)]


def _parts() -> str:
    nsnet2 = measured(NSNET2)
    micro = max(measured(name).compile_seconds for name in generated_cases() if "micro/" in name)
    loads = {name: measure(name, load()).compile_seconds for name, load in LOADS.items()}
    short, long = loads["selects_54"], loads["selects_540"]
    rows = [
        _row("Compile the slowest `micro/` case", micro, 2),
        _row("Compile a payload of 2,000 ops", loads["payload_2000"], 30),
        _row("Compile a chain of 54 selects", short, None),
        _row("Compile a chain of 540 selects, in at most 15 times as long", long, 15 * short),
        _row(f"Compile `{NSNET2}`", nsnet2.compile_seconds, 20),
        _row(f"Emulate `{NSNET2}`", nsnet2.emulation_seconds, None),
    ]
    return table(("In a running process", "CPU seconds", "Goal"), rows)


def _commands() -> str:
    rows = []
    for name, goal_seconds in COMMAND_GOAL_SECONDS.items():
        with tempfile.TemporaryDirectory() as folder:
            write_case(name, generated_cases()[name], Path(folder))
            usage = checked_run(Path(folder, name))
        memory = f"{usage.peak_bytes / 1e6:,.0f} MB"
        rows.append([*_row(f"`{name}`", usage.cpu_seconds, goal_seconds), memory])
    return table(
        ("`snitchc run --check`, start to exit", "CPU seconds", "Goal", "Peak memory"), rows
    )


def times_section() -> list[str]:
    method = f"""One run of each. The processor is {get_cpu_info()["brand_raw"]}, with Python
        {platform.python_version()}. `make bench` times every case."""
    return [paragraph(method), _parts(), _commands()]
