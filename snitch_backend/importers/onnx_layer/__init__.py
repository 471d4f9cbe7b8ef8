"""The layer between an ONNX graph and IREE's importer (docs/onnx.md).

`walk` takes the nodes in order and brings each to the form of one opset. `Graph.apply` infers its
types with ONNX's own inference, and folds it if it is constant. Otherwise the `rules` rewrite it
into simpler operators or refuse it, and what is left is written out in the torch-onnx dialect.
"""
