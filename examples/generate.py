"""Generates 32 tokens with HuggingFaceTB/SmolLM2-135M-Instruct, wholly on the simulated device.

    python examples/generate.py ["A QUESTION"]

It needs transformers, and downloads 270 MB of weights once. TILENPU_TARGET chooses the chip.
"""

import statistics
import sys
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilenpu

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 32


@torch.no_grad()
def main(question="What is a compiler?"):
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    settings = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS, "do_sample": False}
    expected = model.generate(**prompt, **settings)

    step, seconds, devices = torch.compile(model.forward, backend="tilenpu", fullgraph=True), [], []

    def forward(*args, **kwargs):
        start = time.perf_counter()
        # Estimating takes time of its own, so only the last step does it.
        with tilenpu.device(timing=len(seconds) == TOKENS - 1) as device:
            result = step(*args, **kwargs)
        seconds.append(time.perf_counter() - start)
        devices.append(device)
        return result

    model.forward = forward
    tokens = model.generate(**prompt, **settings)
    print(tokenizer.decode(tokens[0, -TOKENS:]))
    assert tokens.equal(expected), "eager PyTorch gives other tokens"
    launches = devices[-1].launches
    rate = 1e6 / sum(launch.microseconds for launch in launches)
    print(f"An estimated {rate:.0f} tokens a second on {devices[-1].target.name}, in f32")
    print(f"{len(launches)} launches and {statistics.median(seconds):.2f} s of this host a token")


if __name__ == "__main__":
    main(*sys.argv[1:])
