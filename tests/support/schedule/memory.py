"""Pointers, and the values that scalar code loads. No nest is evaluated, so some are made up."""

from random import Random

import numpy as np
from xdsl.dialects.builtin import AnyFloat, IndexType, i1

from snitch_lowering.analysis.arrays import dtype_of
from snitch_lowering.dialects.buffers import size_bytes
from tests.support.schedule.accesses import Buffer

_ADDRESS_BITS = 64
_GUESSES = [0], [1], [0, 1, 2], [0, 1, 1, 2, 3, 5]


class Memory:
    """A pointer is an address, with the number of its `Buffer` above the address's bits."""

    def __init__(self, seed):
        self.random, self.choices = Random(seed), _GUESSES[min(seed, len(_GUESSES) - 1)]
        self.guessed = False
        """The run rests on a made-up integer, so it may be one that no input can cause."""
        self.guessed_a_float = False
        self.buffers = [Buffer("memory", 0)]
        self.contents = {}
        """By a buffer's address, while it is unwritten: a function that reads (offset, size)."""
        self.cells = {}
        """What scalar code has stored or guessed, by address, so that all harts see the same."""

    def pointer(self, buffer):
        self.buffers.append(buffer)
        return (len(self.buffers) - 1 << _ADDRESS_BITS) + buffer.base

    def resolve(self, pointer):
        """The buffer and the address."""
        number = pointer + (1 << _ADDRESS_BITS - 1) >> _ADDRESS_BITS
        return self.buffers[number], pointer - (number << _ADDRESS_BITS)

    def guess(self, type_):
        if isinstance(type_, AnyFloat):
            self.guessed_a_float = True
        else:
            self.guessed = True
        value = self.random.choice(self.choices)
        return value % 2 if type_ == i1 else value

    def load(self, pointer, element):
        buffer, address = self.resolve(pointer)
        if address not in self.cells:
            size, read = size_bytes(element), self.contents.get(buffer.base)
            data = read(address - buffer.base, size) if read else b""
            dtype = np.int32 if isinstance(element, IndexType) else dtype_of(element)
            known = len(data) == size
            self.cells[address] = (
                np.frombuffer(data, dtype).item() if known else self.guess(element)
            )
        return self.cells[address]

    def store(self, pointer, value):
        self.cells[self.resolve(pointer)[1]] = value

    def forget(self, access, exactly=False):
        """The access has written. Unless it is `exactly` one cell, the values are not known."""
        self.contents.pop(access.buffer.base, None)
        if self.cells and not exactly:
            low, high = access.low, access.high
            self.cells = {at: value for at, value in self.cells.items() if not low <= at < high}
