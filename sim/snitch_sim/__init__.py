"""A cycle-accurate emulator of the Snitch cluster; `docs/emulator.md` describes it."""
