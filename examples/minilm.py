"""Embed two sentences with a pretrained transformer, and compare them on the emulated cluster.

It downloads 90 MB from Hugging Face. Run `pip install huggingface_hub` first.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import snitch_backend

REPOSITORY, TOKENS = "Xenova/all-MiniLM-L6-v2", 8

path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
tokenizer = Path(hf_hub_download(REPOSITORY, "tokenizer.json"))
vocabulary = json.loads(tokenizer.read_text(encoding="utf-8"))["model"]["vocab"]

program = snitch_backend.compile(path, dims={"batch_size": 1, "sequence_length": TOKENS})
reference = onnxruntime.InferenceSession(path)


def embed(sentence: str) -> np.ndarray:
    """Of up to six words, each of which is in the vocabulary as a whole."""
    words = ["[CLS]", *sentence.split(), "[SEP]"]
    ids = np.zeros((1, TOKENS), np.int64)
    ids[0, : len(words)] = [vocabulary[word] for word in words]
    inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
    run = program.run(*(inputs[name] for name in program.argument_names))
    np.testing.assert_allclose(run.results[0], reference.run(None, inputs)[0], atol=1e-4)
    print(f"{sentence!r}: {run.cycles:,} cycles, floor {run.floor_cycles:,}")
    mean = run.results[0][0, : len(words)].mean(axis=0)
    return mean / np.linalg.norm(mean)


print(f"similarity: {embed('a cat sleeps') @ embed('the kitten takes a nap'):.3f}")
