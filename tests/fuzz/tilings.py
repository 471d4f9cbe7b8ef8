"""Random networks that are larger than the TCDM, on random machines, some with random tiles.

    python -m tests.fuzz.tilings FIRST_SEED COUNT

Each is compared with the reference evaluator, and its schedule goes through the checker.
"""

import sys
import tempfile
import traceback
from pathlib import Path
from random import Random

from snitch_backend import CompileError
from snitch_isa.machine import Machine
from snitch_lowering.target import records
from tests.support.networks import Network
from tests.support.running import lowered, run_checked
from tests.support.schedule_checker import schedule_checked


def size(random, most):
    return random.choice([random.randint(1, most), 8 * random.randint(1, max(1, most // 8))])


def layers(net, random):
    rows = random.choice([1, 1, 1, 2, 3, size(random, 40)])
    most = 320 if rows < 4 else 70
    x = net.tensor(rows, size(random, most))
    for _ in range(random.randint(1, 3)):
        k, n = x[1][1], size(random, most)
        transposed, constant = random.random() < 0.5, random.random() < 0.5
        w = net.tensor(*((n, k) if transposed else (k, n)), constant=constant)
        x = net.product(x, w, transposed, net.tensor(rows, n) if random.random() < 0.2 else None)
        if random.random() < 0.6:
            x = net.biased(x, net.tensor(n, constant=constant))
        if random.random() < 0.15:
            x = net.softmax(x)
    return x


def window(net, random):
    c, f, h, w = (size(random, most) for most in (6, 10, 14, 20))
    k, stride, dilation = random.randint(1, 3), random.randint(1, 2), random.randint(1, 2)
    reach = (k - 1) * dilation
    rows = f"h * {stride} + p * {dilation}"
    columns = random.choice([f"q * {dilation}", f"{reach} - q * {dilation}"]) + f" + w * {stride}"
    image = [c, (h - 1) * stride + reach + 1, (w - 1) * stride + reach + 1]
    at, order = ["c", rows, columns], random.choice([(0, 1, 2), (1, 2, 0)])
    x = net.tensor(*(image[i] for i in order), constant=random.random() < 0.1)
    weights = net.tensor(f, c, k, k, constant=random.random() < 0.5)
    inputs = [(x, ", ".join(at[i] for i in order)), (weights, "f, c, p, q")]
    output = net.zeros([(f, h, w)[i] for i in order]), ", ".join("fhw"[i] for i in order)
    body = ["%m = arith.mulf %x0, %x1", "%r = arith.addf %x2, %m"]
    return net.generic("f h w +c +p +q", inputs, output, body)


def walks(net, random):
    """Two operands, each read in some roundabout way, added and perhaps summed up."""
    m, n = size(random, 90), size(random, 200)
    ways = {
        "i, j": (m, n),
        "j, i": (n, m),
        "i": (m,),
        "j": (n,),
        f"{m - 1} - i, {n - 1} - j": (m, n),
        "2 * i + 1, 3 * j": (2 * m + 1, 3 * n),
        "i + j": (m + n,),
    }
    at = random.choice(list(ways))
    inputs = [
        (net.tensor(m, n), "i, j"),
        (net.tensor(*ways[at], constant=random.random() < 0.3), at),
    ]
    loops, kept = random.choice([("i j", "i, j"), ("i +j", "i"), ("+i j", "j"), ("+i +j", "")])
    shape = ways.get(kept, ())
    output = net.tensor(*shape) if random.random() < 0.4 else net.zeros(shape)
    body = ["%s = arith.subf %x0, %x1", "%r = arith.addf %x2, %s"]
    y = net.generic(loops, inputs, (output, kept), body)
    return net.softmax(y) if len(shape) == 2 and random.random() < 0.3 else y


def random_tiles(random, text, options):
    """For one dispatch, sizes up to twice those that the compiler chose."""
    dispatches = records(lowered(text, "cluster", **options), "dispatch")
    chosen = random.sample(dispatches, min(1, len(dispatches)))
    return {d["name"]: [random.randint(1, 2 * n) for n in d["tiles"]] for d in chosen}


def check(seed, folder):
    random = Random(seed)
    net = Network(random.choice(["f64", "f64", "f32"]), seed)
    parts = random.choices([layers, layers, window, walks], k=random.randint(1, 2))
    text = net.text(*(part(net, random) for part in parts))
    machine = Machine(
        compute_harts=random.choice([8, 8, 8, 4, 5, 16]),
        tcdm_bytes=random.choice([32, 32, 64, 128]) << 10,
        tcdm_banks=random.choice([32, 32, 16, 64]),
        frep_depth=random.choice([32, 32, 16]),
        dram_latency_cycles=random.choice([4, 4, 40]),
        dram_bytes_per_cycle=random.choice([64, 64, 24]),
    )
    (folder / "machine.toml").write_text(machine.to_toml())
    options = {"machine": folder / "machine.toml", "harts": random.choice([None, None, None, 1, 3])}
    if random.random() < 0.4:
        options["tiles"] = random_tiles(random, text, options)
    try:
        run_checked(text, *net.arguments, observer=schedule_checked, **options)
    except CompileError as error:
        if "tiles" not in options or not str(error).endswith(("smaller ones", "longer than 1")):
            raise


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            try:
                check(seed, Path(folder))
            except Exception as error:
                failed += 1
                place = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
                print(f"seed {seed}: {error!r} at {place.filename}:{place.lineno}", flush=True)
    print(f"{count} networks, {failed} failed")
    sys.exit(bool(failed))
