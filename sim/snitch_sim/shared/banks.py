"""Who gets each TCDM bank in a cycle (docs/hardware.md#timing)."""

from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.handshake import next_priority, tree_winner
from snitch_sim.native import inline, trailing_zeros, u32, u64
from snitch_sim.op import Action
from snitch_sim.shared.memory import Access, Memory

MAX_BANKS = 64
ATOMIC_CYCLES = 3


class Banks:
    """Each bank has its own round-robin arbiter over the harts' ports; the DMA overrides them.

    With two hyperbanks, a bank of each lies behind every arbiter, and the DMA takes only one.
    """

    def __init__(self, machine: Machine, memory: Memory) -> None:
        self._memory: Memory = memory
        self._arbiters: u32 = machine.tcdm_banks // machine.tcdm_hyperbanks
        self._plain: bool = machine.tcdm_hyperbanks == 1 and machine.tcdm_banks.bit_count() == 1
        self._offset_bits: u32 = machine.tcdm_window_bytes - 1
        hyperbank_bytes: u32 = machine.tcdm_bytes // machine.tcdm_hyperbanks
        self._upper_from: u32 = hyperbank_bytes if machine.tcdm_hyperbanks > 1 else 1 << 31
        self._superbank_banks: u32 = machine.dma_beat_bytes // machine.word_bytes
        self._upper_ports: u64 = 0  # those that ask for the second hyperbank
        self._atomics_end_at: u64 = 0
        self._wanted: u64 = 0
        self._taken_by_dma: u64 = 0
        self._requests: Annotated[list[u64], MAX_BANKS]
        self._held: Annotated[list[u64], MAX_BANKS]
        self._priority: Annotated[list[u32], MAX_BANKS]
        self._free_at: Annotated[list[u64], MAX_BANKS]
        self._reserved_word: Annotated[list[u32], MAX_BANKS]
        self._reserved_by: Annotated[list[u32], MAX_BANKS]

    @inline
    def _arbiter(self, address: u32) -> u32:
        if self._plain:
            return address >> 3 & (self._arbiters - 1)
        return (address & self._offset_bits) // 8 % self._arbiters

    @inline
    def _is_upper(self, address: u32) -> bool:
        return address & self._offset_bits >= self._upper_from

    @inline
    def _bank(self, address: u32) -> u32:
        return self._arbiter(address) + self._is_upper(address) * self._arbiters

    @inline
    def request(self, port: u32, address: u32) -> None:
        arbiter: u32 = self._arbiter(address)
        self._requests[arbiter] |= 1 << port
        self._wanted |= 1 << arbiter
        if not self._plain:
            self._upper_ports |= u64(self._is_upper(address)) << port

    @inline
    def superbank(self, address: u32) -> u32:
        """The first arbiter of those that a beat of the DMA covers."""
        return self._arbiter(address) & ~(self._superbank_banks - 1)

    @inline
    def take_superbank(self, address: u32) -> None:
        first: u32 = self._bank(address) & ~(self._superbank_banks - 1)
        self._taken_by_dma |= ((1 << self._superbank_banks) - 1) << first

    def arbitrate(self, now: u64) -> u64:
        """End the cycle's requests, and return the ports that are granted."""
        if now < self._atomics_end_at:
            self._delay_write_backs(now)
        granted: u64 = 0
        wanted: u64 = self._wanted
        # Where a lone request may be refused.
        unusual: u64 = self._taken_by_dma if self._plain and now >= self._atomics_end_at else wanted
        while wanted:
            index: u32 = trailing_zeros(wanted)
            wanted &= wanted - 1
            requests: u64 = self._held[index] if self._held[index] else self._requests[index]
            self._requests[index] = 0
            if requests & (requests - 1) == 0 and not unusual >> index & 1:
                self._held[index] = 0
                self._priority[index] = trailing_zeros(requests)
                granted |= requests
                continue
            winner: u32 = tree_winner(requests, self._priority[index])
            bank: u32 = index + (self._upper_ports >> winner & 1) * self._arbiters
            if self._taken_by_dma >> bank & 1 or now < self._free_at[bank]:
                self._held[index] = requests
            else:
                self._held[index] = 0
                granted |= 1 << winner
                self._priority[index] = next_priority(requests, self._priority[index])
        self._wanted = self._taken_by_dma = self._upper_ports = 0
        return granted

    def _delay_write_backs(self, now: u64) -> None:
        """An atomic writes in its last cycle, which it repeats while the DMA has the bank."""
        taken: u64 = self._taken_by_dma
        while taken:
            bank: u32 = trailing_zeros(taken)
            taken &= taken - 1
            if self._free_at[bank] == now + 1:
                self._free_at[bank] += 1
                self._atomics_end_at = max(self._atomics_end_at, now + 2)

    def perform(self, access: Access, now: u64) -> None:
        """A granted access. A bank keeps one reservation, for the first hart that asks."""
        bank: u32 = self._bank(access.address)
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
                self._atomics_end_at = self._free_at[bank] = now + ATOMIC_CYCLES
