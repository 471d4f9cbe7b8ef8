"""Whole networks, their layers and the other large cases: targets, types, memories, estimates."""

import statistics
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import snitch_backend
from bench.markdown import against, paragraph, table
from bench.samples import CASES, SLOW_DRAM, Sample, sampled
from snitch_lowering.plan.prediction import whole_cycles
from tests.corpus import networks, onnx_net, random_networks

CONVOLUTIONS = 100
SLOW_GOALS = {"resnet8_f32": 0.75, "mobilenet_f32": 0.6, "keyword_spotting_f32": 0.6}
TYPED = {
    "Keyword spotting": ("keyword_spotting", networks.keyword_spotting),
    "ResNet-8": ("resnet8", networks.resnet8),
    "MobileNet": ("mobilenet", networks.mobilenet),
    "Autoencoder": ("autoencoder", networks.autoencoder),
}
MORE = {"256 KiB of TCDM": {"tcdm_bytes": 256 << 10}, "64 banks": {"tcdm_banks": 64}}

_MISSES = """\
What stops the cases that miss:

- `layers/max_pool` and `layers/depthwise_stride_2` spend about 45% of their cycles on transposing
  the NCHW argument and result. Inside a network the layers pass on their own layout.
- `narrow/product_bf16` and `narrow/product_f8` take 8,000 cycles to convert their f32 arguments.
  Their dot products then hold one result in each register, whose lanes are added at the end. Over
  128 terms that is an eighth more instructions in bf16, and half as many again in f8.
- `awkward/product_4096x3x3` has rows of three f32, which neither fill words nor repay a layout of
  their own, so it runs as scalar code."""


def names(*patterns: str) -> list[str]:
    return [name for pattern in patterns for name in CASES if fnmatch(name, pattern)]


def _of_floor(sample: Sample) -> str | None:
    return f"{sample.floor_cycles / sample.cycles:.1%}" if sample.floor_cycles else None


def targets_section() -> list[str]:
    rows = []
    for name in names("networks/*", "layers/*", "narrow/*", "science/*", "awkward/*"):
        sample, target = sampled(name), sampled(name).target_cycles
        goal = target and against(f"{target:,}", sample.cycles <= target)
        rows.append((f"`{name}`", sample.cycles, sample.floor_cycles, _of_floor(sample), goal))
    method = """`networks.py`, `science.py` and `awkward.py` in `tests/corpus` write these cases and
        their floors. The networks are ONNX files with random weights, in the shapes of MLPerf
        Tiny's models and of a small transformer."""
    head = "Case", "Cycles", "Floor", "Floor / ours", "Target"
    return [paragraph(method), table(head, rows), _MISSES]


def types_section() -> list[str]:
    rows = []
    for label, (stem, build) in TYPED.items():
        cycles = []
        for kind in "f32", "f16", "int8":
            name = f"{'networks' if kind == 'f32' else 'narrow'}/{stem}_{kind}"
            cycles.append(sampled(name, case=CASES.get(name, onnx_net.Case(kind, build, 0))).cycles)
        rows.append((label, *cycles, *(f"{cycles[0] / n:.2f}" for n in cycles[1:])))
    method = """The same network in each [type](types.md). The int8 ones are QDQ models with f32
        arguments and results."""
    head = "Network", "f32", "f16", "int8", "f32 / f16", "f32 / int8"
    return [paragraph(method), table(head, rows)]


def convolutions_section() -> list[str]:
    shares: dict[str, list[tuple[float, str]]] = {kind: [] for kind in random_networks.KINDS}
    for seed in range(CONVOLUTIONS):
        kind, label, case = random_networks.convolution(seed)
        sample = sampled(f"convolution/{seed}", case=case)
        shares[kind].append(((sample.floor_cycles or 0) / sample.cycles, label))
    rows = []
    for kind, found in shares.items():
        median, (worst, label) = statistics.median(share for share, _ in found), min(found)
        goal = against("85%", median >= 0.85) if kind == "dense" else None
        rows.append((kind, len(found), f"{median:.1%}", goal, f"{worst:.1%}", label))
    method = f"""{CONVOLUTIONS} seeded f32 layers from `tests/corpus/random_networks.py`, each alone
        from NCHW in DRAM to NCHW in DRAM. The figure is the floor over the cycles. A depthwise
        layer has so few products that moving and transposing its image sets the pace."""
    head = "Kind", "Layers", "Median", "Goal", "Worst", "The worst layer"
    return [paragraph(method), table(head, rows)]


def machines_section() -> list[str]:
    rows = []
    for name in names("networks/*"):
        usual, slow = sampled(name), sampled(name, SLOW_DRAM)
        share, goal = slow.reported_floor / slow.cycles, SLOW_GOALS.get(name.partition("/")[2])
        others = [sampled(name, fast_math=True), *(sampled(name, more) for more in MORE.values())]
        changes = (other.cycles / usual.cycles - 1 for other in others)
        rows.append(
            (
                f"`{name}`",
                slow.cycles,
                f"{share:.1%}",
                None if goal is None else against(f"{goal:.0%}", share >= goal),
                *(against(f"{change:+.1%}", change <= 0.01) for change in changes),
            )
        )
    method = """Each network is compiled for `examples/machines/slow-dram.toml`, and set against its
        floor there. The last columns give the change in cycles on the default DRAM, for which the
        goal is at most +1%."""
    head = "Network", "Slow DRAM", "Floor / ours", "Goal", "`--fast-math`", *MORE
    return [paragraph(method), table(head, rows)]


def estimates_section() -> list[str]:
    rows = []
    for name in names("networks/*", "narrow/*"):
        samples = sampled(name), sampled(name, SLOW_DRAM)
        errors = (whole_cycles(sample.survey) / sample.cycles - 1 for sample in samples)
        rows.append((f"`{name}`", *(against(f"{e:+.1%}", abs(e) <= 0.05) for e in errors)))
    method = """The error of [`snitchc estimate`](exploring.md#estimates) against the emulator, for
        which the goal is 5%. Its weights were fitted to other cases."""
    return [paragraph(method), table(("Case", "Default DRAM", "Slow DRAM"), rows)]


def tuning_section() -> list[str]:
    rows = []
    for name in names("networks/*"):
        with tempfile.TemporaryDirectory() as folder:
            onnx_net.write({name: networks.CASES[name]}, Path(folder))
            found = snitch_backend.tune(Path(folder, name, "model.onnx"))
        gain = 1 - found.cycles_after / found.cycles_before
        rows.append((f"`{name}`", found.cycles_before, found.cycles_after, f"{gain:.1%}"))
    method = """[`snitchc tune`](exploring.md#tuning) with its 8 candidates, on random inputs. A
        gain over 3% would point to a fault in the cost model."""
    return [paragraph(method), table(("Network", "Before", "After", "Gain"), rows)]
