"""Predicts the next token with distilbert/distilgpt2, wholly on the simulated device.

    python examples/distilgpt2.py ["A PROMPT"]

It needs transformers, and downloads 350 MB of weights once. TILENPU_TARGET chooses the chip.
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilenpu

NAME = "distilbert/distilgpt2"


def main(prompt="The Eiffel Tower is in the city of"):
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    model = AutoModelForCausalLM.from_pretrained(NAME).eval()
    tokens = tokenizer(prompt, return_tensors="pt").input_ids

    def next_logits(tokens):
        return model(tokens, use_cache=False, logits_to_keep=1).logits[0, -1]

    with torch.no_grad(), tilenpu.device() as device:
        logits = torch.compile(next_logits, backend="tilenpu", fullgraph=True)(tokens)
        expected = next_logits(tokens)
    ours, theirs = (tokenizer.decode(scores.argmax()) for scores in (logits, expected))
    print(f"Next token on {device.target.name}: {ours!r}")
    print(f"Next token in PyTorch: {theirs!r}")
    print(f"{len(device.launches)} launches; logits within {(logits - expected).abs().max():.1e}")
    assert ours == theirs


if __name__ == "__main__":
    main(*sys.argv[1:])
