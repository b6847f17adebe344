"""Whole tensor programs, against NumPy, with the checker on."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tilenpu

INPUTS = Path(__file__).parent / "Inputs"


def random(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def run(program, *inputs, launches=None):
    with tilenpu.device(program.target, check=True) as device:
        outputs = program(*inputs)
    assert launches is None or len(device.launches) == launches
    return outputs


def compiled(name, target="Ascend910B1", **sizes):
    text = (INPUTS / f"{name}.mlir").read_text()
    for key, size in sizes.items():
        text = text.replace(f"${key}", str(size))
    return tilenpu.compile(text, target=target)


def close(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def test_one_softmax_program_serves_all_sizes_in_one_launch():
    program = compiled("softmax", SHAPE="?x?")
    for shape in [(1, 1), (37, 300), (3, 5000)]:
        close(run(program, random(*shape), launches=1), softmax(random(*shape)))
    assert run(program, random(0, 4)).shape == (0, 4)


def test_static_softmax_has_no_scalar_loop():
    program = compiled("softmax", SHAPE="37x301")
    close(run(program, random(37, 301), launches=1), softmax(random(37, 301)))
    assert not program.remarks


def test_layer_norm_stores_its_mean_in_the_same_launch():
    x, scale = random(70, 100), random(100)
    y, mean = run(compiled("layer_norm"), x, scale, launches=1)
    close(mean, x.mean(1))
    close(y, (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * scale)


@pytest.mark.parametrize(("rows", "dtype"), [("?", np.float32), (70, np.float16)])
def test_linear_and_its_epilogue_are_one_launch_on_the_cube(rows, dtype):
    program = compiled("linear", M=rows, T=f"f{np.dtype(dtype).itemsize * 8}")
    x, w, bias = (
        random(70, 600, dtype=dtype) / 16,
        random(50, 600, dtype=dtype),
        random(50, dtype=dtype),
    )
    expected = np.tanh(x.astype(float) @ w.T.astype(float) + bias)
    close(run(program, x, w, bias, launches=1), expected, np.finfo(dtype).eps * 4 + 1e-5)
    assert "mmadL1" in program.ir("hivm")


def test_padded_strided_dilated_grouped_convolution_runs_on_the_cube():
    program, x, w = compiled("convolution"), random(2, 2, 3, 11, 12), random(2, 5, 3, 3, 2)
    padded = np.pad(x, [(0, 0)] * 3 + [(1, 1), (2, 0)])
    windows = sliding_window_view(padded, (3, 3), axis=(3, 4))[:, :, :, ::2, :, :, ::2]
    close(run(program, x, w), np.einsum("ngchwij,gfcij->ngfhw", windows, w))
    assert "mmadL1" in program.ir("hivm")


def test_depthwise_convolution_and_pooling():
    x, w = random(1, 9, 9, 6), random(3, 3, 6)
    convolved = np.einsum("nhwcij,ijc->nhwc", sliding_window_view(x, (3, 3), axis=(1, 2)), w)
    pooled = sliding_window_view(convolved, (3, 3), axis=(1, 2))[:, ::2, ::2].max((4, 5))
    close(run(compiled("windows"), x, w), pooled)


def test_slices_concatenation_and_transposition():
    a, b = np.arange(45 * 70, dtype=np.int16).reshape(45, 70), np.ones((70, 3), np.int16)
    joined, strided = run(compiled("movement"), a, b)
    np.testing.assert_array_equal(joined, np.concatenate([a.T, b * 2], 1))
    np.testing.assert_array_equal(strided, a[1:45:2, 5].reshape(-1))


def test_gather_checks_its_indices():
    program, table = compiled("gather"), random(10, 20)
    close(run(program, table, np.array([9, 0, 3])), table[[9, 0, 3]])
    with pytest.raises(tilenpu.DeviceError, match="no such row") as error:
        run(program, table, np.array([9, 10, 3]))
    assert (error.value.kind, error.value.line) == ("assertion", 10)


def test_argmax_keeps_the_first_of_equal_elements():
    x = np.round(random(21, 13))
    values, indices = run(compiled("argmax"), x, launches=1)
    np.testing.assert_array_equal(values, x.max(1))
    np.testing.assert_array_equal(indices, x.argmax(1))


def test_overlapping_outputs_and_branches_run_in_order():
    a, b = random(7), random(4)
    close(run(compiled("scatter"), a, b), np.convolve(np.maximum(a, 0), b))


def test_loops_and_branches_carry_tensors():
    program, x = compiled("control_flow"), random(5)
    for count in (0, 3):
        total = (x * 2**count).sum()
        y, first = run(program, x, count)
        close(y, x * 2**count * (1 if total > 0 else -1))
        assert first == y[0]
    close(run(program, -x, 1)[0], run(program, x, 1)[0])


def test_memrefs_are_updated_in_place():
    a, b, c = random(6, 5), random(5, 4), random(8, 4)
    expected = c.copy()
    expected[2:] += a @ b
    expected[0] = expected[7]
    run(compiled("memrefs"), a, b, c)
    close(c, expected)


def test_operands_of_different_sizes_are_refused():
    with pytest.raises(ValueError, match="the sizes of the operands differ"):
        run(compiled("add"), random(3), random(4))


def test_dynamic_pads_reshapes_gathers_and_insertions():
    program, x = compiled("odds_and_ends"), random(4, 6)
    shape, picks = np.array([8, 3], np.int32), np.array([[1], [0], [1]], np.int32)
    padded, reshaped, rows, before, inserted = run(program, x, 2, shape, picks)
    close(padded, np.pad(x, [(2, 1), (2, 0)], constant_values=x[1, 1]))
    close(reshaped, x.reshape(8, 3))
    close(rows, np.arange(1, 9).reshape(2, 4)[[1, 0, 1]])
    assert (before.tolist(), inserted.tolist()) == ([True, True, False, False], [1, 2])
    cropped = run(program, x, -1, shape, picks)[0]
    close(cropped, np.pad(x[1:, 1:], [(0, 1), (0, 0)], constant_values=x[1, 1]))
    with pytest.raises(ValueError, match="numbers of elements before and after the reshape differ"):
        run(program, x, 0, shape + 1, picks)


def test_a_long_sum_is_split_and_kept_out_of_the_large_kernel_that_uses_it():
    x, y = np.arange(120000, dtype=np.int32).reshape(3, -1) % 7, np.arange(70001, dtype=np.int32)
    z, twice = run(compiled("long_sum"), x, y, np.array(5, np.int32), launches=4)
    np.testing.assert_array_equal(twice, 2 * x)
    np.testing.assert_array_equal(z, y - 2 * x.sum() - 5)


def test_dynamic_batches_of_bytes_multiply_on_the_cube():
    program = compiled("batch_matmul")
    for depth in (0, 530):
        a, b = ((random(*shape) * 30).astype(np.int8) for shape in [(2, 70, depth), (2, depth, 9)])
        c = np.ones((2, 70, 9), np.int32)
        np.testing.assert_array_equal(run(program, a, b, c), a.astype(int) @ b + c)
    assert "mmadL1" in program.ir("hivm")


def test_softmax_on_memrefs_of_any_layout():
    program = tilenpu.compile("""
    !any = memref<?x?xf32, strided<[?, ?], offset: ?>>
    func.func @softmax(%x: !any, %y: !any) {
      linalg.softmax dimension(1) ins(%x : !any) outs(%y : !any)
      return
    }""")
    x, y = random(3, 5), np.zeros((5, 3), np.float32)
    run(program, x, y.T)
    close(y.T, softmax(x))


def test_a_tensor_keeps_what_its_memref_held():
    program = tilenpu.compile("""
    func.func @swap(%x: memref<4xf32>, %new: tensor<4xf32>) -> tensor<4xf32> {
      %old = bufferization.to_tensor %x : memref<4xf32> to tensor<4xf32>
      bufferization.materialize_in_destination %new in writable %x
        : (tensor<4xf32>, memref<4xf32>) -> ()
      return %old : tensor<4xf32>
    }""")
    x = random(4)
    close(run(program, x, -x), random(4))
    close(x, -random(4))
