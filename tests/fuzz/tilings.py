"""Random nests that are larger than the TCDM, on random machines, some with random tiles."""

from random import Random

from snitch_backend.compiler import read_source
from snitch_backend.sources import source_of
from snitch_lowering.pipeline import lower
from snitch_lowering.target import records
from tests.fuzz.cases import Case
from tests.support.networks import Network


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


def random_tiles(random, case):
    """For one dispatch, sizes up to twice those that the compiler chose."""
    module = read_source(source_of(case.text), None, case.target)
    lower(module, "cluster")
    dispatches = records(module, "dispatch")
    chosen = random.sample(dispatches, min(1, len(dispatches)))
    return {d["name"]: [random.randint(1, 2 * n) for n in d["tiles"]] for d in chosen}


def random_tiling(choices):
    seed = choices.below(1 << 32)
    random = Random(seed)
    net = Network(random.choice(["f64", "f64", "f32"]), seed)
    parts = random.choices([layers, layers, window, walks], k=random.randint(1, 2))
    text = net.text(*(part(net, random) for part in parts))
    machine = {
        "compute_harts": random.choice([8, 8, 8, 4, 5, 16]),
        "tcdm_bytes": random.choice([32, 32, 64, 128]) << 10,
        "tcdm_banks": random.choice([32, 32, 16, 64]),
        "frep_depth": random.choice([32, 32, 16]),
        "dram_latency_cycles": random.choice([4, 4, 40]),
        "dram_bytes_per_cycle": random.choice([64, 64, 24]),
    }
    options = {"machine": machine, "harts": random.choice([None, None, None, 1, 3])}
    case = Case(text, net.arguments, options, rounds=True)
    if random.random() < 0.4:
        options["tiles"] = random_tiles(random, case)
    return case
