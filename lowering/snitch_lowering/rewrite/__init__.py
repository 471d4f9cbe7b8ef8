"""What several stages build and tidy the IR with."""
