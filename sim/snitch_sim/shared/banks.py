"""Who gets each TCDM bank in a cycle (docs/hardware.md#timing)."""

from typing import Annotated

from snitch_sim.handshake import next_priority, tree_winner
from snitch_sim.native import inline, trailing_zeros, u32, u64
from snitch_sim.op import Action
from snitch_sim.shared.memory import Access, Memory

MAX_BANKS = 64
BANKS_PER_SUPERBANK = 8
ATOMIC_CYCLES = 3


class Banks:
    """Each bank has its own round-robin arbiter over the harts' ports; the DMA overrides them."""

    def __init__(self, memory: Memory, banks: u32) -> None:
        self._memory: Memory = memory
        self._last_bank: u32 = banks - 1
        self._wanted: u64 = 0
        self._taken_by_dma: u64 = 0
        self._requests: Annotated[list[u64], MAX_BANKS]
        self._held: Annotated[list[u64], MAX_BANKS]
        self._priority: Annotated[list[u32], MAX_BANKS]
        self._free_at: Annotated[list[u64], MAX_BANKS]
        self._reserved_word: Annotated[list[u32], MAX_BANKS]
        self._reserved_by: Annotated[list[u32], MAX_BANKS]

    @inline
    def bank(self, address: u32) -> u32:
        return address >> 3 & self._last_bank

    @inline
    def request(self, port: u32, address: u32) -> None:
        bank: u32 = self.bank(address)
        self._requests[bank] |= 1 << port
        self._wanted |= 1 << bank

    @inline
    def superbank(self, address: u32) -> u32:
        return self.bank(address) // BANKS_PER_SUPERBANK

    @inline
    def take_superbank(self, address: u32) -> None:
        self._taken_by_dma |= 0xFF << (self.superbank(address) * BANKS_PER_SUPERBANK)

    def arbitrate(self, now: u64) -> u64:
        """End the cycle's requests, and return the ports that are granted."""
        granted: u64 = 0
        wanted: u64 = self._wanted
        while wanted:
            bank: u32 = trailing_zeros(wanted)
            wanted &= wanted - 1
            requests: u64 = self._held[bank] if self._held[bank] else self._requests[bank]
            self._requests[bank] = 0
            if self._taken_by_dma >> bank & 1 or now < self._free_at[bank]:
                self._held[bank] = requests
            else:
                self._held[bank] = 0
                granted |= 1 << tree_winner(requests, self._priority[bank])
                self._priority[bank] = next_priority(requests, self._priority[bank])
        self._wanted = 0
        self._taken_by_dma = 0
        return granted

    def perform(self, access: Access, now: u64) -> None:
        """A granted access. A bank keeps one reservation, for the first hart that asks."""
        bank: u32 = self.bank(access.address)
        word: u32 = access.address >> 3
        own: bool = self._reserved_by[bank] == access.hart
        matches: bool = self._reserved_word[bank] == word
        self._memory.perform(access, own and matches, now)
        if access.action == Action.LR:
            if own or not self._reserved_word[bank]:
                self._reserved_word[bank] = word
                self._reserved_by[bank] = access.hart
        elif access.action == Action.SC:
            if own:
                self._reserved_word[bank] = 0
        elif access.action != Action.LOAD:
            if matches and not own:
                self._reserved_word[bank] = 0
            if access.action != Action.STORE:
                self._free_at[bank] = now + ATOMIC_CYCLES
