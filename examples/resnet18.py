"""Classifies a picture with timm/resnet18.a1_in1k, wholly on the simulated device.

    python examples/resnet18.py [PICTURE]

It needs huggingface_hub, safetensors and pillow, and downloads 47 MB of weights once.
TILENPU_TARGET chooses the chip.
"""

import sys

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import max_pool2d, relu

import tilenpu

SIZE = 224
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x):
        y = relu(self.bn1(self.conv1(x)))
        return relu(self.bn2(self.conv2(y)) + self.downsample(x))


class ResNet18(nn.Module):
    """timm's architecture, with its names for the weights."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64, 1), Block(64, 64, 1))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128, 1))
        self.layer3 = nn.Sequential(Block(128, 256, 2), Block(256, 256, 1))
        self.layer4 = nn.Sequential(Block(256, 512, 2), Block(512, 512, 1))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = max_pool2d(relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def read_picture(path):
    """The file, or else a fractal, as a normalised batch of one."""
    picture = (
        Image.open(path) if path else Image.effect_mandelbrot((SIZE, SIZE), (-2, -1, 1, 1), 50)
    )
    pixels = np.asarray(ImageOps.fit(picture.convert("RGB"), (SIZE, SIZE))) / 255
    return torch.tensor((pixels - MEAN) / DEVIATION, dtype=torch.float32).permute(2, 0, 1)[None]


def main(path=None):
    model = ResNet18().eval()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    picture = read_picture(path)
    with torch.no_grad(), tilenpu.device() as device:
        logits = torch.compile(model, backend="tilenpu", fullgraph=True)(picture)
        expected = model(picture)
    ours, theirs = (scores[0].topk(5).indices.tolist() for scores in (logits, expected))
    print(f"ImageNet classes on {device.target.name}: {ours}")
    print(f"ImageNet classes in PyTorch: {theirs}")
    print(f"{len(device.launches)} launches; logits within {(logits - expected).abs().max():.1e}")
    assert ours == theirs


if __name__ == "__main__":
    main(*sys.argv[1:])
