"""Rules for the cube. A matrix of fractals is a strip of rows for each block of its columns."""

from __future__ import annotations

from tilenpu._emitter.elements import c_type
from tilenpu._emitter.function import Function, rule
from tilenpu._emitter.numbers import Index, both, less, minimum, round_up, truth
from tilenpu._emitter.views import View
from tilenpu_dialects import hivm
from tilenpu_dialects.hivm import AddressSpace
from tilenpu_dialects.mlir import ir

TURN = "l0_turn"
"""The variable that says which half of L0A and L0B is next."""
_FRACTAL_ROWS = 16
_CASTS = {"f32>f32": "NoQuant", "i32>i32": "NoQuant", "f32>f16": "F322F16", "f32>bf16": "F322BF16"}


def _fractals(f: Function, value: ir.Value) -> View:
    view = f.views[value]
    if len(view.sizes) != 4 or view.strides[2:] != (view.sizes[3], 1):
        raise f.refusal("unless its buffers are 4-D fractals")
    return view


def _matrix(f: Function, value: ir.Value) -> View:
    view = f.views[value]
    if len(view.sizes) != 2 or view.buffer.space is not AddressSpace.GM:
        raise f.refusal("unless its matrix is 2-D, and in global memory")
    step = view.strides[1]
    is_contiguous = int(step == 1) if isinstance(step, int) else truth(step, "==", 1)
    f.require(view.sizes[1] == 1 or is_contiguous, "unless its rows are contiguous")
    return view


def _pitch(view: View) -> Index:
    """The rows from strip to strip."""
    lanes = view.sizes[3]
    assert isinstance(lanes, int)
    return view.strides[0] // lanes


def _rows(view: View) -> Index:
    return view.sizes[1] * view.sizes[2]


def _columns(view: View) -> Index:
    return view.sizes[0] * view.sizes[3]


def _refuse_unit_flags(f: Function, op: hivm.MmadL1Op | hivm.FixpipeOp) -> None:
    if any(mode is not hivm.UnitFlag.DISABLED for mode in op.unit_flag_mode or ()):
        raise f.refusal("with unit flags")


@rule(hivm.ND2NZOp)
def _nd2nz(f: Function, op: hivm.ND2NZOp) -> None:
    if op.init_out_buffer:
        raise f.refusal("with init_out_buffer")
    source, target = _matrix(f, op.src), _fractals(f, op.dst)
    tensors = f.tensor(target), f.tensor(source)
    f.code.call("loadFractals", *tensors, *source.sizes, _pitch(target), source.strides[0])


@rule(hivm.MmadL1Op)
def _mmad(f: Function, op: hivm.MmadL1Op) -> None:
    """As in the vendor's library, all rows of the accumulator are computed."""
    _refuse_unit_flags(f, op)
    if any(f.integer(event) != -1 for event in op.sync_related_args[:4]):
        raise f.refusal("with flags of its own")
    a, b, c = (_fractals(f, value) for value in (op.a, op.b, op.c))
    if a.element not in ("f16", "bf16", "f32", "i8"):
        raise f.refusal(f"on {a.element}")
    m, k, n = (f.integer(size) for size in (op.real_m, op.real_k, op.real_n))
    starts = f.integer(op.init_condition)
    for _ in f.code.when(both(less(0, m), less(0, n))):
        height = minimum(_rows(c), _columns(a) if op.a_transpose else _rows(a))
        width = minimum(round_up(n, _FRACTAL_ROWS), _columns(c))
        width = minimum(width, _rows(b) if op.b_transpose else _columns(b))
        options = [op.a_transpose, not op.b_transpose, op.per_channel_bias is not None]
        if op.per_channel_bias is not None:
            bias = f.views[op.per_channel_bias]
            if bias.element not in ("f16", "f32", "i32"):
                raise f.refusal(f"with a bias of {bias.element}")
            table = "int32_t" if c.element == "i32" else "float"
            for _ in f.code.when(starts):
                f.code.call(f"loadBias<{table}>", f.tensor(bias), minimum(width, bias.count))
        factors = (
            f"{{{f.tensor(view)}, {_pitch(view)}, {extent}}}"
            for view, extent in ((a, height), (b, width))
        )
        listed = ", ".join(str(bool(option)).lower() for option in options)
        name = f"multiply<{c_type(a.element)}, {listed}>"
        f.code.call(name, f.tensor(c), _rows(c), *factors, k, starts, TURN)


@rule(hivm.FixpipeOp)
def _fixpipe(f: Function, op: hivm.FixpipeOp) -> None:
    _refuse_unit_flags(f, op)
    source, target = _fractals(f, op.src), _matrix(f, op.dst)
    cast = _CASTS.get(f"{source.element}>{target.element}")
    if op.layout is not hivm.FixpipeLayout.NZ2ND or op.channel_split:
        raise f.refusal("unless it converts NZ to ND")
    if cast is None or op.quant_scale is not None:
        raise f.refusal("if it quantises")
    if op.pre_relu not in (hivm.PreRelu.NO_RELU, hivm.PreRelu.NORMAL_RELU):
        raise f.refusal(f"with {op.pre_relu.value}")
    relu = str(op.pre_relu is hivm.PreRelu.NORMAL_RELU).lower()
    tensors, pitches = (f.tensor(target), f.tensor(source)), (target.strides[0], _pitch(source))
    f.code.call("storeSums", *tensors, *target.sizes, *pitches, f"QuantMode_t::{cast}", relu)
