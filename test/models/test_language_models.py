"""What makes a language model's layer take few launches, against eager PyTorch."""

import pytest
import torch

import tilenpu


def check(function, *inputs, target="Ascend910B1"):
    """Compares the results and the changed inputs, and returns the launches."""
    copies = [each.clone() for each in inputs]
    torch.compiler.reset()
    with tilenpu.device(target, check=True) as device:
        results = torch.compile(function, backend="tilenpu", fullgraph=True)(*inputs)
    expected = function(*copies), copies
    torch.testing.assert_close((results, list(inputs)), expected, atol=1e-4, rtol=1e-4)
    return device.launches


def rotate(x, cos, sin):
    first, second = x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
    return x * cos + torch.cat((-second, first), -1) * sin


@pytest.mark.parametrize(("length", "features"), [(70, 32), (1, 48)])
def test_queries_and_keys_rotate_in_one_launch(length, features):
    def both(packed, angles):
        q, k = (each.transpose(1, 2) for each in packed.split([6, 2], 2))
        cos, sin = angles[None, None, :, :features], angles[None, None, :, features:]
        return rotate(q, cos, sin), rotate(k, cos, sin)

    launches = check(both, torch.randn(2, length, 8, features), torch.randn(length, 2 * features))
    assert [launch.name for launch in launches] == ["rotate"]


def test_a_rotation_of_a_rotation():
    def twice(x, cos, sin):
        return rotate(rotate(x, cos, sin), cos, sin)

    assert len(check(twice, *torch.randn(3, 5, 16))) == 2


def test_a_rotation_of_a_copy_keeps_its_layout():
    def strided(x, cos, sin):
        return rotate(x.transpose(0, 1)[:, 1:].contiguous(), cos, sin).as_strided((40,), (3,))

    check(strided, torch.randn(4, 5, 16), torch.randn(16), torch.randn(16))


def test_a_rotation_of_heads_whose_variance_is_given():
    def scaled(x, variance, weight, cos, sin):
        return rotate((weight * (x * variance.rsqrt())).transpose(1, 2), cos, sin)

    shapes = [(1, 5, 3, 16), (1, 5, 3, 1), (16,), (5, 16), (5, 16)]
    check(scaled, *(torch.rand(shape) + 1 for shape in shapes))


def test_keys_rotate_beside_queries_that_turn_out_empty():
    def both(q, k, count, cos, sin):
        rows = count.item()
        torch._check(rows >= 0)
        torch._check(rows <= 4)
        return rotate(q[:rows], cos, sin), rotate(k, cos, sin)

    check(both, torch.randn(4, 16), torch.randn(3, 16), torch.tensor(0), *torch.randn(2, 1, 16))


@pytest.mark.parametrize("target", ["Ascend910B1", "Ascend950"])
def test_small_kernels_of_a_large_model_share_a_launch(target):
    def step(table, cache, place, x):
        row = table[place] + x.softmax(-1).sum(0)
        cache[place % 4] = rotate(row, row.cos(), row.sin())
        return cache.sum(1) / cache.amax()

    inputs = torch.randn(2**17, 32), torch.randn(4, 32), torch.tensor([77]), torch.randn(3, 32)
    [launch] = check(step, *inputs, target=target)
    assert launch.name.endswith("_more")


def test_grouped_products_and_their_gradients():
    def experts(x, weights, ends):
        return torch._grouped_mm(x, weights.mT, ends)

    ends = torch.tensor([8, 8, 32, 40], dtype=torch.int32)
    inputs = [torch.randint(-2, 3, shape).bfloat16() for shape in [(40, 16), (4, 24, 16)]]
    outcomes = []
    for function in (experts, torch.compile(experts, backend="tilenpu", fullgraph=True)):
        x, weights = (each.clone().requires_grad_() for each in inputs)
        (y := function(x, weights, ends)).backward(torch.ones_like(y))
        outcomes.append((y, x.grad, weights.grad))
    torch.testing.assert_close(*outcomes, rtol=0, atol=0)


@pytest.mark.parametrize(("keeps_gate", "names"), [(False, ["gated_matmul"]), (True, 2)])
def test_a_gated_unit_is_one_launch_unless_its_products_are_needed(keeps_gate, names):
    def unit(x, gate, up):
        opening = torch.nn.functional.linear(x, gate)
        result = torch.nn.functional.silu(opening) * torch.nn.functional.linear(x, up)
        return result + opening if keeps_gate else result

    launches = check(unit, torch.randn(2, 35, 24), torch.randn(72, 24), torch.randn(72, 24))
    assert (len(launches) if keeps_gate else [launch.name for launch in launches]) == names


@pytest.mark.parametrize("features", [32, 48])
def test_biases_and_the_norms_of_heads_need_no_launch(features):
    def heads(x, matrix, bias, weight):
        x = torch.nn.functional.linear(x, matrix, bias).unflatten(2, (-1, features))
        return (weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-3))).transpose(1, 2)

    def project(x, cos, sin, *others):
        return rotate(heads(x, *others[:3]), cos, sin), rotate(heads(x, *others[3:]), cos, sin)

    sizes = [size for n in (3, 1) for size in [(n * features, 24), n * features, features]]
    angles = [torch.randn(1, 1, 50, features) for _ in "cs"]
    launches = check(project, torch.randn(2, 50, 24), *angles, *map(torch.randn, sizes))
    assert [launch.name for launch in launches] == ["side_by_side", "rotate"]


def test_a_row_of_weights_times_values_runs_on_the_cube():
    launches = check(lambda p, v: p @ v, torch.randn(4, 1, 70), torch.randn(4, 70, 32))
    assert [launch.name for launch in launches] == ["matmul"]


def test_spare_programs_of_a_folded_grid_do_nothing(monkeypatch):
    for module in ("runtime.triton_heuristics", "codegen.triton"):
        monkeypatch.setattr(f"torch._inductor.{module}.get_max_y_grid", lambda: 3)
    check(lambda a, b: a.t() + b, torch.randn(1024, 7), torch.randn(7, 1024))
