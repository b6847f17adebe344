"""The image operators, against OpenCV and Pillow."""

import io

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import tilenpu
from tilenpu import ops

OPENCV = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
FROM_YUV = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
FLIPS = {"none": (), "horizontal": 1, "vertical": 0, "both": (0, 1)}
MEAN, STD = (124, 116, 104), (58.4, 57.1, 57.4)


def noise(*shape):
    """A third of it is 0 or 255, where filters overshoot."""
    values = np.random.default_rng(0).integers(-64, 320, shape).clip(0, 255)
    return torch.from_numpy(values.astype(np.uint8))


def by_library(
    image, source="rgb", target="rgb", crop=None, size=None, interpolation="bilinear",
    antialias=False, flip="none", pad=(0, 0, 0, 0), fill=0,
):  # fmt: skip
    image = cv2.cvtColor(image, FROM_YUV[source]) if source in FROM_YUV else image
    image, channels = (
        image[..., ::-1] if (source == "bgr") != (target == "bgr") else image,
        image.shape[2],
    )
    if crop:
        image = image[crop[0] : crop[0] + crop[2], crop[1] : crop[1] + crop[3]]
    if size and antialias:
        kind = Image.Resampling[interpolation.upper()]
        planes = [Image.fromarray(image[..., k]).resize(size[::-1], kind) for k in range(channels)]
        image = np.stack(planes, 2)
    elif size:
        image = cv2.resize(image, size[::-1], interpolation=OPENCV[interpolation])
    image = np.flip(image.reshape(*image.shape[:2], channels), FLIPS[flip])
    top, bottom, left, right = (max(-side, 0) for side in pad)
    image = image[top : len(image) - bottom, left : image.shape[1] - right]
    colour = np.broadcast_to(fill, channels).tolist()
    image = cv2.copyMakeBorder(
        image, *(max(side, 0) for side in pad), cv2.BORDER_CONSTANT, value=colour
    )
    height, width = image.shape[:2]
    if target not in FROM_YUV:
        return image.reshape(height, width, channels)
    planar = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
    chroma = planar[height:].reshape(2, -1)[:: 1 if target == "nv12" else -1]
    return np.concatenate([planar[:height], chroma.T.reshape(-1, width)])


def agree(images, chip="Ascend910B1", channels_first=False, dtype=None, norm=None, **steps):
    expected = np.stack([by_library(image, **steps) for image in images.numpy()])
    mean, std = norm or (None, None)
    with tilenpu.device(chip, check=True) as device:
        got = ops.preprocess_images(
            images, channels_first=channels_first, dtype=dtype, mean=mean, std=std, **steps
        )
    assert len(device.launches) == 1
    assert got.dtype == dtype or (
        dtype is None and got.dtype == (torch.float32 if norm else torch.uint8)
    )
    levels = (got.permute(0, 2, 3, 1) if channels_first else got).double().numpy()
    levels = np.rint(levels * std + mean) if norm else levels
    is_blend = "size" in steps and steps.get("interpolation") != "nearest"
    is_exact = not is_blend and not FROM_YUV.keys() & {steps.get("source"), steps.get("target")}
    np.testing.assert_allclose(levels, expected, atol=0 if is_exact else 1, rtol=0)
    assert abs((levels - expected).mean()) < 0.25


@pytest.mark.parametrize(
    ("interpolation", "antialias"),
    [("nearest", False), *((name, on) for name in ("bilinear", "bicubic") for on in (False, True))],
)
@pytest.mark.parametrize("size", [(17, 30), (70, 401)])
def test_resize(interpolation, antialias, size):
    agree(noise(2, 45, 131, 3), size=size, interpolation=interpolation, antialias=antialias)


@pytest.mark.parametrize("channels", [1, 2, 4])
def test_other_numbers_of_channels(channels):
    agree(noise(1, 9, 50, channels), size=(20, 21), pad=(1, 0, 2, 0), channels_first=channels < 4)


def test_a_source_of_fewer_pixels_than_the_filter():
    agree(noise(2, 2, 1, 3), size=(9, 4), interpolation="bicubic", norm=(MEAN, STD))


def test_a_tall_image_loses_its_rows_first():
    agree(noise(1, 90, 30, 3), size=(40, 24), interpolation="bicubic", antialias=True)


def test_rows_of_several_tiles():
    agree(
        noise(1, 4, 7001, 3), size=(3, 2999), flip="horizontal", pad=(1, 0, 400, 0), fill=(1, 2, 3)
    )


@pytest.mark.parametrize(
    "steps",
    [
        {"crop": (3, 5, 11, 20), "pad": (1, 10, 3, -4), "fill": (1, 2, 250)},
        {"flip": "vertical"},
        {"flip": "both", "source": "bgr"},
        {"channels_first": True, "target": "bgr", "pad": (0, 2, 1, 0), "fill": (7, 8, 9)},
    ],
)
def test_moves_are_exact(steps):
    agree(noise(2, 20, 37, 3), **steps)


@pytest.mark.parametrize("channels_first", [False, True])
def test_normalisation(channels_first):
    images = noise(2, 20, 37, 3)
    got = ops.preprocess_images(images, mean=MEAN, std=STD, channels_first=channels_first)
    expected = (images - torch.tensor(MEAN)) / torch.tensor(STD)
    torch.testing.assert_close(got.permute(0, 2, 3, 1) if channels_first else got, expected)


@pytest.mark.parametrize(
    "steps",
    [
        {"source": "nv12"},
        {"source": "nv21", "target": "bgr", "crop": (1, 3, 15, 40), "channels_first": True},
        {"source": "nv12", "size": (13, 31), "interpolation": "bicubic", "antialias": True},
    ],
)
def test_from_yuv(steps):
    agree(noise(2, 30, 70), **steps)


@pytest.mark.parametrize(
    "steps",
    [
        {"target": "nv12"},
        {
            "target": "nv21",
            "source": "bgr",
            "size": (14, 50),
            "pad": (2, 4, 6, 2),
            "fill": (9, 200, 90),
        },
    ],
)
def test_to_yuv(steps):
    agree(noise(2, 20, 70, 3), **steps)


@pytest.mark.parametrize("chip", ["Ascend910B1", "Ascend950"])
@pytest.mark.parametrize("source", ["nv12", "bgr"])
def test_a_whole_chain(chip, source):
    images = noise(2, 60, 90) if source == "nv12" else noise(2, 40, 90, 3)
    steps = {"crop": (3, 7, 33, 80), "size": (21, 48), "flip": "horizontal", "pad": (5, 6, -2, 1)}
    agree(images, chip, True, torch.float16, (MEAN, STD), source=source, fill=114, **steps)


def test_views_and_an_empty_batch():
    agree(noise(1 + 2 * 30 * 70)[1:].view(2, 30, 70), source="nv12")
    agree(noise(2, 3, 20, 37).permute(0, 2, 3, 1), flip="vertical")
    assert ops.preprocess_images(noise(0, 8, 8, 3), size=(2, 4)).shape == (0, 2, 4, 3)


def test_inside_torch_compile():
    def prepare(images):
        return ops.preprocess_images(images, size=(8, 8), std=255, channels_first=True) * 2

    images = noise(2, 20, 37, 3)
    compiled = torch.compile(prepare, backend="tilenpu", fullgraph=True)
    torch.testing.assert_close(compiled(images), prepare(images))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"images": torch.zeros(1, 8, 8, 3)}, "images is torch.float32"),
        ({"images": np.zeros((1, 8, 8, 3), np.uint8)}, "must be a tensor"),
        ({"images": noise(1, 3, 8, 8)}, r"must be \[batch, height, width, 1 to 4"),
        ({"images": noise(1, 0, 8, 3)}, "must have 1 byte"),
        ({"images": noise(1, 8, 8, 4), "target": "bgr"}, r"width, 3\]"),
        ({"images": noise(1, 9, 7), "source": "nv12"}, "an even height and width"),
        ({"source": "i420"}, "source is 'i420'"),
        ({"source": "nv12", "target": "nv21"}, "cannot both be YUV"),
        ({"crop": (4, 0, 5, 8)}, "not within 8 x 8"),
        ({"size": 4}, r"size must be the integers \(height, width\)"),
        ({"size": (4, 0)}, "must be positive"),
        ({"size": (1 << 16, 1 << 16)}, "a result has"),
        ({"interpolation": "area"}, "interpolation is 'area'"),
        ({"interpolation": "nearest", "antialias": True}, "antialias needs"),
        ({"flip": True}, "flip is True"),
        ({"pad": (-4, -4, 0, 0)}, "leaves nothing"),
        ({"fill": 256}, "fill must be bytes"),
        ({"mean": (1, 2)}, "each of 3 channels"),
        ({"std": 0}, "must not be 0"),
        ({"std": 2, "dtype": torch.uint8}, "dtype is torch.uint8"),
        ({"target": "nv12", "size": (3, 4)}, "an even size"),
        ({"target": "nv12", "std": 2}, "nv12 is uint8"),
        ({"images": noise(1, 1, 9000, 3), "size": (1, 2), "antialias": True}, "in two steps"),
    ],
)
def test_bad_arguments(steps, message):
    with pytest.raises(tilenpu.ArgumentError, match=f"preprocess_images: .*{message}"):
        ops.preprocess_images(**{"images": noise(1, 8, 8, 3), **steps})


def encoded(*shape, format="JPEG"):
    Image.fromarray(noise(*shape).numpy()).save(stream := io.BytesIO(), format)
    return stream.getvalue()


def test_jpeg_in_colour_and_in_grey(tmp_path):
    (tmp_path / "grey.jpg").write_bytes(grey := encoded(16, 24))
    got = ops.decode_jpeg([colour := encoded(16, 24, 3), tmp_path / "grey.jpg"])
    expected = [
        cv2.imdecode(np.frombuffer(each, np.uint8), cv2.IMREAD_COLOR) for each in (colour, grey)
    ]
    np.testing.assert_allclose(got.int(), np.stack(expected)[..., ::-1], atol=1)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda: "one.jpg", "must be a list"),
        (lambda: [3], "neither a path nor bytes"),
        (lambda: ["missing.jpg"], "missing.jpg"),
        (lambda: [encoded(8, 8, format="PNG")], r"files\[0\] cannot be read as JPEG"),
        (lambda: [encoded(64, 64)[:900]], "truncated"),
        (lambda: [encoded(8, 8), encoded(8, 9)], r"files\[1\] is \(8, 9\)"),
    ],
)
def test_bad_files(files, message):
    with pytest.raises(tilenpu.ArgumentError, match=message):
        ops.decode_jpeg(files())
