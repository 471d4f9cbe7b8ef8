"""The compiler: xDSL dialects and passes, in a folder for each stage."""
