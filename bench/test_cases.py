"""CPU time to compile and to emulate. Each result is checked; `extra_info` has its cycles."""

import json
import time

import pytest

from bench.compile_loads import LOADS
from bench.measuring import generated_cases, recorded_cycles, write_case
from bench.samples import measure
from bench.times import COMMAND_GOAL_SECONDS
from bench.usage import checked_run
from tests.corpus import networks
from tests.support.corpus import calls_and_checker, compile_case

RECORDED = recorded_cycles()
SMALL_CYCLES = 10_000


def rounds(name):
    return 3 if name in RECORDED and RECORDED[name] < SMALL_CYCLES else 1


def written(name, folder):
    case = LOADS[name]() if name in LOADS else generated_cases()[name]
    return folder, name, write_case(name, case, folder)


@pytest.mark.parametrize("name", [*RECORDED, *LOADS])
@pytest.mark.benchmark(group="compile", timer=time.process_time)
def test_compile(benchmark, name, tmp_path):
    case = written(name, tmp_path)
    program = benchmark.pedantic(compile_case, case, rounds=rounds(name))
    (call,), checker = calls_and_checker(*case, program)
    run = program.run(*call.arguments)
    checker.check(0, run)
    benchmark.extra_info["cycles"] = run.cycles


@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.benchmark(group="emulate", timer=time.process_time)
def test_emulate(benchmark, name, tmp_path):
    case = written(name, tmp_path)
    program = compile_case(*case)
    (call,), checker = calls_and_checker(*case, program)
    run = benchmark.pedantic(program.run, tuple(call.arguments), rounds=rounds(name))
    checker.check(0, run)
    benchmark.extra_info["cycles"] = run.cycles


@pytest.mark.parametrize("name", COMMAND_GOAL_SECONDS)
@pytest.mark.benchmark(group="snitchc run, wall time")
def test_whole_command(benchmark, name, tmp_path):
    written(name, tmp_path)
    usage = benchmark.pedantic(checked_run, (tmp_path / name,), rounds=1)
    benchmark.extra_info["cycles"] = json.loads(usage.output)["calls"][0]["cycles"]
    benchmark.extra_info["cpu_seconds"] = usage.cpu_seconds
    benchmark.extra_info["peak_bytes"] = usage.peak_bytes


@pytest.mark.parametrize("name", networks.CASES)
@pytest.mark.benchmark(group="import, compile and emulate", timer=time.process_time)
def test_network(benchmark, name):
    sample = benchmark.pedantic(measure, (name, networks.CASES[name], {}), rounds=1)
    benchmark.extra_info["cycles"] = sample.cycles
