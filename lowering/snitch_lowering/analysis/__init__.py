"""What the stages ask of the IR: symbolic sizes, ranges, affine maps, overlap and purity."""
