"""What the compiler and the emulator share: the machine, its instructions and its executables."""
