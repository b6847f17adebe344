"""One small call of each op of the core ATen set, and whether it matches eager PyTorch."""

from contextlib import suppress

import torch
from torch._dynamo.exc import TorchDynamoException
from torch.utils._pytree import tree_map_only

import tilenpu
from tilenpu._support.errors import Error


def rand(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape))) * 0.8 + 0.1


X, IMAGE, VOLUME, ROW = rand(3, 4), rand(1, 4, 6, 6), rand(1, 2, 4, 4, 4), rand(4)
INDEX = torch.tensor([[2, 0], [1, 1]])
CONVOLUTION = [1, 1], [1, 1], [1, 1], False, [0, 0], 1
WINDOW = [1, 1], [1, 1], [0, 0], [1, 1], False
PLACES = torch.arange(36).repeat(4).reshape(IMAGE.shape)
# By the type of an argument that has no default.
PLAIN = {"int": 1, "number": 2, "float": 0.5, "bool": False, "List[int]": [1]}
# By op, where those do not make a valid call.
SPECIAL = {
    "_adaptive_avg_pool2d": (IMAGE, [2, 3]),
    "_adaptive_avg_pool3d": (VOLUME, [2, 2, 2]),
    "_embedding_bag": (X, INDEX.flatten(), torch.tensor([0, 3])),
    "_native_batch_norm_legit": (IMAGE, ROW, ROW, ROW, ROW, False, 0.1, 1e-5),
    "_native_batch_norm_legit_no_training": (IMAGE, ROW, ROW, ROW, ROW, 0.1, 1e-5),
    "_adaptive_avg_pool2d_backward": (rand(1, 4, 2, 3), IMAGE),
    "addmm": (rand(3), X, rand(4, 3)),
    "as_strided": (X, [2, 2], [1, 2]),
    "avg_pool1d": (X, [2], [2]),
    "avg_pool2d": (IMAGE, [2, 2]),
    "avg_pool2d_backward": (rand(1, 4, 3, 3), IMAGE, [2, 2], [2, 2], [0, 0], False, True, None),
    "avg_pool3d": (VOLUME, [2, 2, 2]),
    "bmm": (rand(2, 3, 4), rand(2, 4, 5)),
    "cat": ([X, X], 1),
    "clamp": (X, None, 0.5),
    "col2im": (rand(1, 4, 4), [3, 3], [2, 2], [1, 1], [0, 0], [1, 1]),
    "constant_pad_nd": (X, [1, 2]),
    "convolution": (IMAGE, rand(4, 4, 3, 3), ROW, *CONVOLUTION),
    "convolution_backward": (IMAGE, IMAGE, rand(4, 4, 3, 3), [4], *CONVOLUTION, [True] * 3),
    "embedding": (X, INDEX),
    "embedding_dense_backward": (rand(2, 2, 4), INDEX, 3, -1, False),
    "expand": (X, [2, 3, 4]),
    "gather": (X, 1, INDEX),
    "grid_sampler_2d": (IMAGE, rand(1, 3, 3, 2), 0, 0, False),
    "index": (X, [INDEX]),
    "index_put": (X, [INDEX[0]], ROW),
    "index_select": (X, 1, INDEX[0]),
    "masked_scatter": (X, X > 0.5, X),
    "max_pool2d_with_indices": (IMAGE, [2, 2]),
    "max_pool2d_with_indices_backward": (IMAGE, IMAGE, *WINDOW, PLACES),
    "max_pool3d_with_indices": (VOLUME, [2, 2, 2]),
    "mm": (X, rand(4, 3)),
    "native_group_norm": (IMAGE, ROW, ROW, 1, 4, 36, 2, 1e-5),
    "native_group_norm_backward": (IMAGE, IMAGE, *[rand(1, 2)] * 2, ROW, 1, 4, 36, 2, [True] * 3),
    "native_layer_norm": (X, [4], ROW, ROW, 1e-5),
    "native_layer_norm_backward": (X, X, [4], rand(3, 1), rand(3, 1), ROW, ROW, [True] * 3),
    "permute": (X, [1, 0]),
    "reflection_pad1d": (X, [1, 2]),
    "reflection_pad2d": (IMAGE, [1, 2, 1, 0]),
    "reflection_pad3d": (VOLUME, [1] * 6),
    "repeat": (X, [2, 3]),
    "replication_pad2d": (IMAGE, [1, 2, 1, 0]),
    "replication_pad3d": (VOLUME, [1] * 6),
    "scatter": (X, 0, INDEX, X),
    "scatter_add": (X, 1, INDEX, X),
    "scatter_reduce": (X, 1, INDEX, X, "amax"),
    "select_scatter": (X, ROW, 0, 1),
    "split_with_sizes": (X, [1, 2]),
    "upsample_bilinear2d": (IMAGE, [8, 8], False, None),
    "upsample_nearest2d": (IMAGE, [8, 8], None),
    "var": (X, [1]),
    "view": (X, [2, 6]),
    "where": (X > 0.5, X, -X),
}


def core_ops():
    """By name, the overloads."""
    names = {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
    packets = (getattr(torch.ops.aten, name[6:]) for name in sorted(names) if name[:6] == "aten::")
    overloads = {p.__name__: [getattr(p, name) for name in p.overloads()] for p in packets}
    core = {
        name: [op for op in ops if torch.Tag.core in op.tags] for name, ops in overloads.items()
    }
    return {name: ops for name, ops in core.items() if ops and not name.startswith("sym_")}


def sample(name, overloads):
    """An overload and arguments that eager PyTorch takes and answers with tensors, or None."""
    for op in overloads:
        required = [str(a.type) for a in op._schema.arguments if not a.has_default_value()]
        if name not in SPECIAL and "Optional[Tensor]" in required:
            continue  # PyTorch may crash on None
        tensors = (X, (X * 9).int())
        plain = [[(PLAIN | {"Tensor": x}).get(type) for type in required] for x in tensors]
        for args in [SPECIAL[name]] if name in SPECIAL else plain:
            with suppress(RuntimeError, IndexError, ValueError):
                if "Tensor" in str(op._schema.returns[0].type) and op(*copy_of(args)) is not None:
                    return op, args
    return None


def copy_of(args):
    """Some ops write into their arguments."""
    return tree_map_only(torch.Tensor, torch.clone, args)


def compiles(op, args):
    """If it does, it must give what eager PyTorch does."""

    def call(*args):
        results = op(*args)
        # A view that is returned would be made on the host.
        return [each.clone() for each in ([results] if torch.is_tensor(results) else results)]

    torch.compiler.reset()
    with tilenpu.device("Ascend910B1", check=True):
        try:
            results = torch.compile(call, backend="tilenpu", fullgraph=True)(*copy_of(args))
        except (Error, TorchDynamoException):
            return False
    expected = call(*copy_of(args))
    if op.__name__.startswith("_embedding_bag"):
        # The others are for the backward pass, and the CPU's sum leaves them unfilled.
        results, expected = results[:1], expected[:1]
    if op.__name__.startswith("empty") or torch.Tag.nondeterministic_seeded in op.tags:
        assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in expected], op
    else:
        torch.testing.assert_close(
            results, expected, rtol=1e-3, atol=1e-3, equal_nan=True, msg=str(op)
        )
    return True
