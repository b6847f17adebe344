import copy
import inspect

import pytest
import torch
from torch import nn

import tilenpu

TARGETS = ["Ascend910B1", "Ascend950PR_9589"]


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def run(compiled, reference, *inputs, target=TARGETS[0]):
    """Compares with eager PyTorch, changes to the inputs included, and returns the launches."""
    copies = copy.deepcopy(inputs)
    with tilenpu.device(target, check=True) as device:
        outputs = compiled(*inputs)
    torch.testing.assert_close(
        (outputs, inputs), (reference(*copies), copies), atol=1e-3, rtol=1e-3, check_stride=True
    )
    return device.launches


def check(model, *inputs, target=TARGETS[0], **keywords):
    return run(torch.compile(model, backend="tilenpu", **keywords), model, *inputs, target=target)


def mlp():
    return nn.Sequential(nn.Linear(24, 40), nn.ReLU(), nn.Linear(40, 10)), torch.randn(9, 24)


def encoder_layer():
    return nn.TransformerEncoderLayer(32, 2, 64, batch_first=True), torch.randn(2, 8, 32)


def cnn():
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    head = nn.Conv2d(8, 4, 3, stride=2), nn.Flatten(), nn.Linear(36, 5)
    return nn.Sequential(*layers, *head), torch.randn(2, 3, 16, 16)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("make", [mlp, encoder_layer, cnn])
def test_models_match_eager(make, target):
    model, x = make()
    with torch.no_grad():
        assert check(model.eval(), x, target=target, fullgraph=True)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("with_grad", [False, True], ids=["no_grad", "grad"])
@pytest.mark.parametrize(
    "model",
    [nn.Softmax(-1), nn.LayerNorm(72), nn.Sequential(nn.Linear(72, 40), nn.GELU())],
    ids=["softmax", "layer_norm", "linear_gelu"],
)
def test_one_launch(model, with_grad, target):
    with torch.set_grad_enabled(with_grad):
        assert len(check(model, torch.randn(3, 11, 72), target=target)) == 1


def test_each_call_takes_the_weights_and_the_chip_of_the_moment():
    model = nn.LayerNorm(16)
    compiled = torch.compile(model, backend="tilenpu")
    run(compiled, model, torch.randn(4, 16))
    nn.init.normal_(model.weight)
    run(compiled, model, torch.randn(4, 16), target=TARGETS[1])


def test_dynamic_shapes_and_numbers():
    def scale(x, factor):
        return x.flatten() * factor + x.shape[0], 2 * x.shape[0]

    compiled = torch.compile(scale, backend="tilenpu", dynamic=True)
    for rows in (3, 5):
        assert run(compiled, scale, torch.randn(rows, 4), rows + 4)


def test_in_place_ops_and_buffers():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.ones(4))

        def forward(self, x):
            self.total += x.mul_(2)[0]
            return x.t() + 1, self.total * 3

    model = Counter()
    reference, compiled = copy.deepcopy(model), torch.compile(model, backend="tilenpu")
    for _ in range(2):
        run(compiled, reference, torch.randn(3, 4))
    torch.testing.assert_close(model.total, reference.total)


def test_a_returned_view_aliases_its_input():
    x = torch.zeros(2, 3)
    torch.compile(lambda x: x.t()[1], backend="tilenpu")(x).fill_(7)
    assert x.tolist() == [[0, 7, 0], [0, 7, 0]]


def test_gradients():
    model, x = nn.Linear(8, 4), torch.randn(5, 8)
    (expected,) = torch.autograd.grad(model(x).square().sum(), model.weight)
    with tilenpu.device(check=True) as device:
        loss = torch.compile(model, backend="tilenpu")(x).square().sum()
        forward = len(device.launches)
        loss.backward()
    assert len(device.launches) > forward
    torch.testing.assert_close(model.weight.grad, expected, atol=1e-3, rtol=1e-3)


def test_types_that_numpy_or_linalg_lack():
    inputs = (
        torch.arange(250, 256, dtype=torch.uint8),
        torch.randn(4).bfloat16(),
        torch.rand(5) > 0.5,
    )
    check(lambda byte, half, truth: (byte + 3, half * 2, ~truth), *inputs)


def test_scan_sort_and_scatter():
    def shuffle(x, index):
        return x.cumsum(1), *x.sort(dim=1, descending=True, stable=True), x.scatter_add(1, index, x)

    check(shuffle, torch.randn(2, 13).round(), torch.tensor([[0, 5, 5], [12, 1, 0]]))


class TestOpsThatCannotBeCompiled:
    @staticmethod
    def model(x):
        y = torch.lgamma(x + 1)
        return y * 2

    def test_are_named_at_the_users_line(self):
        with pytest.raises(tilenpu.CompileError, match=r"'aten.lgamma.default' cannot") as raised:
            check(self.model, torch.rand(8))
        assert raised.value.file == __file__
        assert raised.value.line == inspect.getsourcelines(self.model)[1] + 2

    def test_run_on_the_host_if_asked_and_say_so(self):
        with pytest.warns(RuntimeWarning, match=r"'aten.lgamma.default' runs on the host"):
            launches = check(self.model, torch.rand(8), options={"host_fallback": True})
        assert len(launches) == 2

    def test_do_not_include_a_bug_of_ours(self, monkeypatch):
        monkeypatch.setattr("tilenpu._passes.fold_grid.FoldGrid.run", lambda *_: 1 / 0)
        with pytest.raises(tilenpu.CompileError, match=r"internal error.*ZeroDivisionError"):
            check(lambda x: x * 1.234, torch.rand(8), options={"host_fallback": True})

    def test_include_random_numbers(self):
        with pytest.raises(tilenpu.CompileError, match="no random number generator"):
            check(nn.Dropout(), torch.rand(8))


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="unknown option 'multibufer'"):
        check(nn.ReLU(), torch.rand(8), options={"multibufer": True})


def test_a_strided_view_of_an_intermediate():
    check(lambda x: (x + 1).as_strided([2, 3], [1, 2]) * 2, torch.randn(3, 4))


def test_pooling_without_a_batch():
    check(nn.AvgPool2d(2), torch.randn(3, 4, 6))


def test_a_chip_from_a_file(tmp_path):
    (chip := tmp_path / "chip.toml").write_text('base = "Ascend910B1"\ncube_cores = 2')
    [launch] = check(nn.ReLU(), torch.randn(2**18), target=chip)
    assert launch.blocks == 4
