"""An independent check that generated code does what the selected function did.

Both are run. Only the instructions that count loops and address the frame have their meaning; any
other gives a hash of its operands, so a value in the wrong place changes what is observed.
"""

import operator
from collections import Counter, defaultdict
from zlib import crc32

from snitch_isa.registers import FP_REGISTERS, INT_REGISTERS
from snitch_lowering.riscv.code import Call, If, Return, RvLoop
from snitch_lowering.riscv.instructions import Effect, Instruction
from snitch_lowering.riscv.registers import REGISTERS, StackSlot

NAMES = dict(zip(REGISTERS, (*INT_REGISTERS, *FP_REGISTERS), strict=True))
STREAMS = ("ft0", "ft1", "ft2")
PRESERVED = [name for name in NAMES.values() if name.startswith(("s", "fs", "gp", "tp"))]
STACK_TOP = 0x1000_8008
FAR_AREA = 0x4000_0000
HART = 3
SIZES = {"lw": 4, "sw": 4, "fsw": 4, "fld": 8, "fsd": 8}


def digest(*parts):
    return crc32(repr(parts).encode())


def holds(condition, a, b):
    if not condition.endswith("u"):
        a, b = a ^ 1 << 31, b ^ 1 << 31
    return getattr(operator, condition[:2])(a, b)


class World:
    """What both runs share: the meaning of instructions, and the record of their effects."""

    def __init__(self, salt):
        self.salt = salt
        self.popped = Counter()
        self.observed = defaultdict(list)

    def compute(self, instruction, read):
        """Gives the result, after `read` has supplied each source that is not a stream."""
        names = [NAMES.get(source) for source in instruction.sources]
        self.popped.update({name for name in names if name in STREAMS})
        values = [
            digest(self.salt, name, self.popped[name]) if name in STREAMS else read(source)
            for name, source in zip(names, instruction.sources, strict=True)
        ]
        result = self._meaning(instruction.mnemonic, values, instruction.immediates)
        if (stream := NAMES.get(instruction.result)) in STREAMS:
            self.observed[stream].append(result)
        elif instruction.mnemonic in ("scfgwi", "vfadd.s") and instruction.effect is Effect.ORDERED:
            pushed = [len(self.observed[stream]) for stream in STREAMS]
            self.observed["effects"].append((result, sorted(self.popped.items()), pushed))
        return result

    def _meaning(self, mnemonic, values, immediates):
        match mnemonic:
            case "mv" | "fmv.d":
                return values[0]
            case "li" | "addi" | "add":
                return sum((*values, *immediates)) % 2**32
            case "mul":
                return values[0] * values[1] % 2**32
            case "la":
                return FAR_AREA
            case "csrrs":
                return HART
            case "select":
                return values[2] if holds(immediates[0], *values[:2]) else values[3]
            case "join":
                return values[1] % 2**32 << 32 | values[0] % 2**32
            case "high_word":
                return values[0] >> 32
            case _:
                return digest(self.salt, mnemonic, values, immediates)

    def call(self, arguments):
        self.observed["effects"].append(("call", arguments))
        return digest(self.salt, arguments)


class Returned(Exception):
    pass


def run_selected(function, salt):
    world = World(salt)
    values = {value: digest(salt, index) for index, (value, _) in enumerate(function.arguments)}

    def read(value):
        if value.remat is not None:
            return world.compute(value.remat, read)
        return 0 if NAMES.get(value) == "zero" else values[value]

    def passes(test):
        return holds(test.condition, read(test.left), read(test.right))

    def run(block):
        for node in block.nodes:
            if isinstance(node, Instruction):
                values[node.result] = world.compute(node, read)
            elif isinstance(node, If):
                yielded = run(node.then if passes(node.test) else node.otherwise)
                values.update(zip(node.results, yielded, strict=True))
            elif isinstance(node, RvLoop):
                run_loop(node)
            elif isinstance(node, Call):
                result = world.call([read(value) for value, _ in node.arguments])
                values.update({value: result for value, _ in node.results})
            elif isinstance(node, Return):
                world.observed["status"] = read(node.sources[0])
                raise Returned
        return [read(value) for value in block.yields]

    def run_loop(loop):
        carried, trips = [read(value) for value in loop.initial], 0
        while True:
            values.update(zip(loop.parameters, carried, strict=True))
            carried, trips = run(loop.body), trips + 1
            values.update(zip(loop.results, carried, strict=True))
            if trips > read(loop.control) if loop.is_frep else not passes(loop.control):
                return

    try:
        run(function.body)
    except Returned:
        return {key: seen for key, seen in world.observed.items() if seen != []}
    raise AssertionError("the function did not return")


class Hart:
    """Runs generated code. `calls` gives the places of each callee's arguments and results."""

    def __init__(self, code, argument_places, calls, salt, stack_bytes, frep_depth=32):
        self.code, self.calls, self.frep_depth = code, calls, frep_depth
        self.stack_bytes = stack_bytes
        self.world = World(salt)
        self.labels = {i.immediates[0]: n for n, i in enumerate(code) if i.mnemonic == "mark"}
        self.registers = {name: digest("junk", name) for name in NAMES.values()}
        self.registers |= {"zero": 0, "sp": STACK_TOP}
        self.memory = {}
        self.queued = frep_depth
        for index, place in enumerate(argument_places):
            if isinstance(place, StackSlot):
                self.memory[STACK_TOP + place.offset] = digest(salt, index)
            else:
                self.registers[NAMES[place]] = digest(salt, index)

    def read(self, register):
        return self.registers[NAMES[register]]

    def run(self):
        entry, pc = dict(self.registers), 0
        while (instruction := self.code[pc]).mnemonic != "ret":
            mnemonic, pc = instruction.mnemonic, pc + 1
            values = [self.read(source) for source in instruction.sources]
            if mnemonic == "j" or mnemonic.startswith("b"):
                if mnemonic == "j" or holds(mnemonic[1:], *values):
                    pc = self.labels[instruction.immediates[0]]
            elif mnemonic == "frep.o":
                body = self.code[pc : pc + instruction.immediates[0]]
                self.repeat(body, values[0] + 1)
                pc += len(body)
            elif mnemonic == "call":
                self.call(*self.calls[instruction.immediates[0]])
            elif mnemonic not in ("mark", "nop"):
                self.execute(instruction)
        for name in (*PRESERVED, "ra"):
            assert self.registers[name] == entry[name], f"{name} was not preserved"
        self.world.observed["status"] = self.registers["a0"]
        return {key: seen for key, seen in self.world.observed.items() if seen != []}

    def repeat(self, body, trips):
        assert self.queued < self.frep_depth, "the sequencer's buffer may be full"
        assert 0 < len(body) <= self.frep_depth
        assert all(i.result and i.result.is_float and i.mnemonic not in SIZES for i in body)
        for instruction in body * trips:
            self.execute(instruction)
        self.queued = 0

    def call(self, arguments, results, clobbers):
        sp = self.registers["sp"]
        values = [
            self.memory[sp + p.offset] if isinstance(p, StackSlot) else self.read(p)
            for p in arguments
        ]
        result = self.world.call(values)
        for name in map(NAMES.get, clobbers):
            self.registers[name] = digest("clobbered", name)
        self.registers.update({NAMES[place]: result for place in results})
        self.memory = {address: word for address, word in self.memory.items() if address >= sp}
        self.queued = self.frep_depth

    def execute(self, instruction):
        mnemonic = instruction.mnemonic
        self.queued = 0 if mnemonic == "fclass.d" else self.queued + (mnemonic[0] in "fv")
        if mnemonic in SIZES:
            result = self.access(instruction)
        else:
            assert not instruction.reads_result or instruction.sources[-1] is instruction.result
            assert not instruction.reads_result or NAMES[instruction.result] not in STREAMS
            result = self.world.compute(instruction, self.read)
        if NAMES.get(instruction.result, "zero") != "zero":
            self.registers[NAMES[instruction.result]] = result

    def access(self, instruction):
        (offset,), size = instruction.immediates, SIZES[instruction.mnemonic]
        address = self.read(instruction.sources[-1]) + offset
        assert -2048 <= offset < 2048 and address % size == 0
        assert address >= self.registers["sp"] >= STACK_TOP - self.stack_bytes
        words = range(address, address + size, 4)
        if instruction.result is not None:
            return sum(self.memory[word] << 32 * n for n, word in enumerate(words))
        assert not STACK_TOP <= address < FAR_AREA, "the caller's frame was written"
        value = self.read(instruction.sources[0])
        self.memory.update({word: (value >> 32 * n) % 2**32 for n, word in enumerate(words)})
        return None
