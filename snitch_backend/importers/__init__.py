"""ONNX, bytecode and the front ends' own dialects, brought to linalg by IREE's importers.

IREE and ONNX are an optional extra, and slow to load, so nothing imports them until it must.
"""
