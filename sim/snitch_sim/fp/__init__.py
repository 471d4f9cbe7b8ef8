"""The FPU's arithmetic, bit for bit and with its flags (docs/hardware.md#arithmetic).

`operation.operation_of` turns a mnemonic into a number once; `execute.execute` runs that number.
Functions here return the bits of a result and the exception flags that it raises.
"""
