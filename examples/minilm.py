"""Runs Xenova/all-MiniLM-L6-v2 from ONNX in f32 and in int8, and estimates the time of each.

    python examples/minilm.py

It needs huggingface_hub and onnxruntime, and downloads 113 MB once.
TILENPU_TARGET chooses the chip.
"""

from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import tilenpu

tokens = np.random.default_rng(0).integers(1000, 30000, (8, 128))
inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": 0 * tokens}
exact = None
for file in ("model.onnx", "model_quantized.onnx"):
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))
    with tilenpu.device(timing=True) as device:
        ours = tilenpu.compile(path)(**inputs)
    [theirs] = onnxruntime.InferenceSession(path).run(None, inputs)
    exact = theirs if exact is None else exact
    time = sum(launch.microseconds for launch in device.launches)
    errors = (f"{abs(each - exact).mean():.1e}" for each in (ours, theirs))
    print(f"{file}: {len(device.launches)} launches, {time:.0f} us")
    print("  mean error from f32: {}, and onnxruntime's {}".format(*errors))
