"""What follows from a plan: the tiles of each operand, their layouts, and each hart's loops."""
