"""MLIR's text: xDSL's parser, with the syntax that it lacks or reads wrongly."""
