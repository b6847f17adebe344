import copy
import gc
import io
import sys
import threading

import pytest
import torch
import triton

import tilenpu.compat


def test_operators_keep_the_device_and_the_values():
    x = torch.arange(6.0).npu()
    y = (x.view(2, 3).t() @ torch.ones(2, 1, device="npu"))[x[:3] > 0]
    assert (y.device, y.is_npu, y.tolist()) == (torch.device("npu", 0), True, [[5.0], [7.0]])
    assert y.cpu().device.type == "cpu"


def test_a_transfer_copies_and_a_view_shares():
    host = torch.zeros(4)
    x = host.npu()
    x[1:3].add_(1)
    assert (host.tolist(), x.tolist()) == ([0] * 4, [0, 1, 1, 0])


def test_a_view_keeps_its_bytes_alive():
    view = torch.full((1 << 20,), 7, device="npu")[-2:]
    gc.collect()
    torch.zeros(1 << 20, dtype=torch.int64, device="npu")
    assert view.tolist() == [7, 7]


def test_resizing():
    x = torch.tensor([1.0, 2.0], device="npu")
    assert torch.add(x, x, out=torch.empty(0, device="npu")).tolist() == [2, 4]
    assert x.resize_(100)[:2].tolist() == [1, 2]


def test_copying_and_saving():
    x, file = torch.arange(3, device="npu"), io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    for twin in (copy.deepcopy(x), torch.load(file)):
        assert (twin.device, twin.tolist()) == (x.device, [0, 1, 2])


def test_seeds_and_generators():
    torch.npu.manual_seed(3)
    generator = torch.Generator(device="npu").manual_seed(3)
    assert torch.equal(
        torch.randn(4, device="npu"), torch.randn(4, device="npu", generator=generator)
    )


def test_backward_runs_on_the_calling_thread():
    x, threads = torch.ones(2, device="npu", requires_grad=True), []
    x.register_hook(lambda _: threads.append(threading.current_thread()))
    (3 * x).sum().backward()
    assert (x.grad.tolist(), x.grad.device, threads) == (
        [3, 3],
        x.device,
        [threading.current_thread()],
    )


def test_queries_follow_the_chip():
    from tbe.common.platform import get_soc_spec, set_current_compile_soc_info

    driver = triton.runtime.driver.active
    with tilenpu.device("Ascend910B4"):
        properties, target = driver.utils.get_device_properties(0), driver.get_current_target()
        set_current_compile_soc_info(torch.npu.get_device_name(0))
    assert (properties["num_aicore"], properties["num_vectorcore"]) == (20, 40)
    assert (target.backend, target.arch) == ("npu", "Ascend910B4")
    assert get_soc_spec("UB_SIZE") == 192 * 1024


def test_one_mode_a_process():
    tilenpu.compat.enable("npu")
    with pytest.raises(RuntimeError, match="already enabled"):
        tilenpu.compat.enable("cuda")


def test_an_operator_with_a_python_scalar():
    x = torch.tensor([7, 12], dtype=torch.int8, device="npu") % 5
    assert (x.tolist(), x.dtype) == ([2, 2], torch.int8)


def test_a_gradient_of_halves_accumulates_in_single_precision():
    x = torch.zeros(4096, 2, dtype=torch.float16, device="npu")
    bias = x[0].clone().requires_grad_()
    torch.nn.functional.layer_norm(x, (2,), x[0], bias).backward(torch.ones_like(x))
    assert bias.grad.tolist() == [4096, 4096]


def test_log_softmax_rounds_once():
    x = torch.linspace(-3, 3, 32000).to(torch.bfloat16)
    expected = x.float().log_softmax(0).to(torch.bfloat16)
    assert torch.equal(x.npu().log_softmax(0).cpu(), expected)


def test_a_loss_with_ignored_labels_does_not_sum_halves():
    labels = torch.tensor([-100, 0] * 4096, device="npu")
    scores = torch.full((8192, 1), -7.75, dtype=torch.float16, device="npu")
    assert torch.nn.functional.nll_loss(scores, labels).item() == 7.75


def test_the_gradient_of_an_embedding_does_not_sum_halves():
    table = torch.zeros(1, 2, dtype=torch.bfloat16, device="npu", requires_grad=True)
    rows = torch.nn.functional.embedding(torch.zeros(4096, dtype=torch.int64, device="npu"), table)
    rows.sum().backward()
    assert table.grad.tolist() == [[4096, 4096]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_products_of_halves_run_in_f32(dtype):
    a, b, c = torch.randn(3, 200, 200, generator=torch.Generator().manual_seed(0)).to(dtype)
    expected = torch.addmm(c.float(), a.float(), b.float(), alpha=0.3).to(dtype)
    a, b, c = a.npu(), b.npu(), c.npu()
    empty, part = a.new_empty(0), a.new_zeros(200, 300)[:, :200]
    for out in (None, empty, part):
        result = torch.addmm(c, a, b, alpha=0.3, out=out)
        assert torch.equal((result if out is None else out).cpu(), expected)
    assert c.addmm_(a, b, alpha=0.3) is c
    assert torch.equal(c.cpu(), expected)
    with pytest.raises(RuntimeError, match="same dtype"):
        a @ b.float()


def test_the_state_of_a_generator_is_a_seed_and_an_offset():
    torch.manual_seed(5)
    generator = torch.npu.default_generators[0]
    state = generator.get_state()
    assert state.view(torch.int64).tolist() == [5, 0]
    state.view(torch.int64)[1] += 8  # as a Philox kernel's wrapper does
    generator.set_state(state)
    assert (generator.get_offset(), torch.npu.initial_seed()) == (8, 5)


@pytest.mark.parametrize("is_default", [True, False])
def test_that_state_brings_back_torchs_own_numbers(is_default):
    generator = torch.npu.default_generators[0] if is_default else torch.Generator("npu")
    states, draws = [], []
    for count in (3, 5):
        torch.rand(count, device="npu", generator=generator.manual_seed(1))
        states.append(generator.get_state())
        draws.append(torch.rand(2, device="npu", generator=generator).tolist())
    assert draws[0] != draws[1]
    for state, drawn in zip(states, draws, strict=True):
        assert torch.rand(2, device="npu", generator=generator.set_state(state)).tolist() == drawn


def test_small_host_calls():
    assert torch.ones(2, pin_memory=True).tolist() == torch.tensor([1, 1], pin_memory=True).tolist()
    torch.accelerator.synchronize()
    assert torch.npu.memory_stats()["allocated_bytes.all.peak"] == 0
    assert torch.npu.get_soc_version() == 220
    assert triton.testing.get_dram_gbps() == pytest.approx(1450, rel=0.01)


def test_what_serving_frameworks_do_on_import():
    assert "triton.experimental.gluon.language" in sys.modules  # or they put an empty one there
    with pytest.raises(NotImplementedError, match="does not capture launches"):
        torch.npu.NPUGraph()


def test_a_parameter_moves_in_place():
    model = torch.nn.Linear(1, 1, bias=False)
    weight = model.weight
    assert model.npu().weight is weight
    model(torch.full((1,), 3.0, device="npu")).backward()
    assert (weight.grad.item(), weight.grad.is_npu) == (3, True)
    assert model.cpu().weight.is_cpu


def test_views_follow_a_storage_that_is_resized():
    x = torch.arange(4.0, device="npu")
    view, storage = x[2:], x.untyped_storage()
    assert (storage.resize_(64).nbytes(), view.tolist()) == (64, [2, 3])
    assert storage.resize_(0).nbytes() == view.untyped_storage().nbytes() == 0
    storage.resize_(16)
    x.fill_(7)
    assert view.tolist() == [7, 7]


def test_a_lone_process_has_one_device():
    assert (torch.npu.device_count(), torch.ones(1, device="npu:3").device.index) == (1, 0)


def test_dynamo_leaves_the_kernels_of_eager_ops_alone():
    graphs = []

    @torch.compiler.disable(recursive=False)
    def eager(x):
        return x + 1

    step = torch.compile(lambda x: eager(x), backend=lambda graph, _: graphs.append(graph) or graph)
    assert (step(torch.ones(1, device="npu")).item(), graphs) == (2, [])


def test_mixed_precision_with_a_scaler():
    weight = torch.ones(1, 1, device="npu", requires_grad=True)
    scaler = torch.npu.amp.GradScaler(init_scale=4.0)
    with torch.npu.amp.autocast():
        loss = weight @ torch.full((1, 1), 3.0, device="npu")
    scaler.scale(loss).backward()
    assert (loss.dtype, weight.grad.item()) == (torch.float16, 12)
    scaler.step(torch.optim.SGD([weight], lr=1))
    assert weight.item() == -2
