"""Compiles the ops of torch's OpInfo database, and compares them with eager PyTorch.

    python test/models/op_info.py [-k TEXT] [--seed N] [--all-types] [--table]

Each op gets one of its samples, in one of the types that it takes, both chosen by the seed.
`--table` writes what does not run wholly on the device to op_info_failures.tsv.
"""

import argparse
import random
import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

import tilenpu

TYPES = (torch.float32, torch.bfloat16, torch.int64, torch.uint8)
FAILURES = Path(__file__).with_name("op_info_failures.tsv")
TOLERANCES = {torch.bfloat16: 4e-2, torch.float16: 5e-3}
UNDEFINED = re.compile(r"(new_)?empty|resize")
"""Ops that leave elements unwritten."""
RESAMPLES = re.compile(r"interpolate|upsample")
"""On bytes the CPU rounds between the two axes, and Inductor only at the end."""
WITH_PLACES = ("topk", "kthvalue", "median", "nanmedian", "mode")
"""Ops that may give the place of any of several equal elements."""
RANDOM = re.compile(
    r"rand|bernoulli|dropout|normal|uniform|multinomial|cauchy|exponential|geometric|rrelu"
    r"|fractional_max|_lowrank"
)
"""Ops whose numbers come from another generator than the CPU's."""


def name_of(op):
    return f"{op.name}.{op.variant_test_name}" if op.variant_test_name else op.name


def cases(seed, all_types=False):
    for op in op_db:
        types = [dtype for dtype in TYPES if dtype in op.supported_dtypes("cpu")]
        if types and not all_types:
            types = [random.Random(f"{seed} {name_of(op)}").choice(types)]
        yield from ((op, dtype) for dtype in types)


def sample_of(op, dtype, seed):
    """One with elements, if there is one."""
    torch.manual_seed(seed)
    samples = [(each.input, each.args, each.kwargs) for each in op.sample_inputs("cpu", dtype)]
    full = [each for each in samples if all(x.numel() > 1 for x in tensors_in(each)[:1])]
    return random.Random(f"{seed} {name_of(op)}").choice(full or samples)


def tensors_in(tree):
    return list(filter(torch.is_tensor, tree_leaves(tree)))


def widened(tree):
    return tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, tree)


def compare(got, want):
    for a, b in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if torch.is_tensor(a) and a.is_complex():
            a, b = (torch.view_as_real(x.resolve_conj()) for x in (a, b))
        if torch.is_tensor(a) and a.is_floating_point() and a.layout == torch.strided:
            tolerance = TOLERANCES.get(a.dtype, 2e-4)
            scale = b.nan_to_num(0, 0, 0).abs().max().item() if b.numel() else 0
            limits = {"rtol": tolerance, "atol": tolerance * max(min(scale, 100), 1)}
            torch.testing.assert_close(a, b.to(a.dtype), equal_nan=True, **limits)
        else:
            torch.testing.assert_close(a, b, equal_nan=True)


def picked(values, places, x):
    """The values, and whether the places hold them, along each axis that they could be for."""
    axes = [k for k in range(x.dim()) if places.dim() and places.max() < x.shape[k]]
    found = []
    for axis in axes:
        index = places if places.dim() == x.dim() else places.unsqueeze(axis)
        if all(index.shape[k] == x.shape[k] for k in range(x.dim()) if k != axis):
            found.append(x.gather(axis, index).reshape(values.shape).equal(values))
    return values, any(found)


def compiled(call, *arguments):
    try:
        return torch.compile(call, backend="tilenpu", fullgraph=True)(*arguments)
    except torch._dynamo.exc.Unsupported as error:
        if not re.search("marked as skipped|Attempt to trace generator", str(error)):
            raise
    # Dynamo does not enter the functions in which OpInfo wraps some of its ops.
    leaves, structure = tree_flatten(arguments)

    def of_tensors(*tensors):
        given = iter(tensors)
        return call(
            *tree_unflatten([next(given) if torch.is_tensor(x) else x for x in leaves], structure)
        )

    graph = make_fx(of_tensors)(*(x.clone() for x in tensors_in(leaves)))
    return torch.compile(graph.forward, backend="tilenpu", fullgraph=True)(*tensors_in(leaves))


def outcome(op, dtype, seed):
    """ "ok", "refused", "not captured", "failed" or "wrong", and why."""
    x, args, kwargs = sample_of(op, dtype, seed)

    def call(x, args, kwargs):
        return op.op(x, *args, **kwargs)

    if op.name.startswith("jiterator"):
        return "not captured", "only CUDA has it, even in eager PyTorch"
    want = call(*sample_of(op, dtype, seed))
    torch.compiler.reset()
    try:
        with tilenpu.device(["Ascend910B1", "Ascend950"][seed % 2], check=True):
            got = compiled(call, x, args, kwargs)
    except Exception as error:
        error = getattr(error, "inner_exception", error)
        reason = " ".join(str(error).split("error: ")[-1].split("\n")[0].split())[:160]
        if isinstance(error, tilenpu.UnsupportedError):
            return "refused", reason
        is_dynamos = isinstance(error, torch._dynamo.exc.TorchDynamoException)
        return "not captured" if is_dynamos else "failed", f"{type(error).__name__}: {reason}"
    try:
        kinds = [[(x.shape, x.dtype) for x in tensors_in(each)] for each in (got, want)]
        assert kinds[0] == kinds[1], f"gives {kinds[0]}, not {kinds[1]}"
        if op.name in WITH_PLACES and not torch.is_tensor(got):
            got, want = (picked(*each, x) for each in (got, want))
        if not (UNDEFINED.match(op.name) or RANDOM.search(op.name) or kwargs.get("dropout_p")):
            try:
                compare(got, want)
            except AssertionError:
                if dtype == torch.uint8 and RESAMPLES.search(op.name):
                    assert (got.int() - want.int()).abs().max() <= 1, "is off by more than 1"
                    return "ok", ""
                if dtype != torch.bfloat16:
                    raise
                # Eager PyTorch rounds after each step, and a fused kernel only at its end.
                compare(got, call(*widened(sample_of(op, dtype, seed))))
    except (AssertionError, RuntimeError) as error:
        return "wrong", " ".join(str(error).split())[:160]
    return "ok", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("-k", default="", help="only the ops whose names match")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all-types", action="store_true")
    parser.add_argument("--table", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts, rows = Counter(), []
    for op, dtype in cases(options.seed, options.all_types):
        if re.search(options.k, name_of(op)):
            kind, reason = outcome(op, dtype, options.seed)
            counts[kind] += 1
            if kind != "ok":
                rows.append(f"{name_of(op)}\t{str(dtype)[6:]}\t{kind}\t{reason}\n")
                print(rows[-1], end="", flush=True)
    print(dict(counts), f"{counts['ok'] / counts.total():.1%} run wholly on the device")
    if options.table:
        FAILURES.write_text(
            f"# of {counts.total()} ops, seed {options.seed}\n" + "".join(sorted(rows))
        )
    return bool(counts["wrong"])


if __name__ == "__main__":
    sys.exit(main())
