import ml_dtypes
import numpy as np
import pytest

import tilenpu

_NAMES = {np.dtype(ml_dtypes.bfloat16): "bf16", np.dtype(bool): "i1"}


def _element(array):
    kind = "f" if array.dtype.kind == "f" else "i"
    return _NAMES.get(array.dtype, f"{kind}{8 * array.itemsize}")


def _tile(array, element=None):
    return f"tensor<{'x'.join(map(str, array.shape))}x{element or _element(array)}>"


def _access(name, array):
    """The address of a whole array, as a tile access spells it."""
    strides = ", ".join(f"%{name}_stride{axis}" for axis in range(array.ndim))
    constants = "\n".join(
        f"%{name}_stride{axis} = arith.constant {int(np.prod(array.shape[axis + 1 :]))} : index"
        for axis in range(array.ndim)
    )
    return constants, f"%{name}_base[%origin] strides[{strides}]"


@pytest.fixture(params=["Ascend910B", "Ascend950"])
def chip(request):
    return request.param


@pytest.fixture
def evaluate(chip):
    """Runs `tile` code, with the checker on, that turns %x0, %x1, ... into %y0, %y1, ...

    In the code, !x0 and !y0 are the types. `like` gives the outputs' shapes and element types.
    """

    def run(code, inputs, like):
        outputs = [np.zeros(each.shape, each.dtype) for each in like]
        named = {f"x{k}": np.ascontiguousarray(array) for k, array in enumerate(inputs)}
        named |= {f"y{k}": array for k, array in enumerate(outputs)}
        aliases, parameters, loads, stores = [], [], [], []
        for name, array in named.items():
            is_mask = array.dtype == bool
            stored = "i8" if is_mask else _element(array)
            base, in_memory = f"memref<?x{stored}>", _tile(array, stored)
            raw = f"%{name}_raw" if is_mask else f"%{name}"
            constants, address = _access(name, array)
            aliases.append(f"!{name} = {_tile(array)}")
            parameters.append(f"%{name}_base: {base}")
            loads.append(constants)
            if name[0] == "x":
                loads.append(f"{raw} = tile.load {address} : {base} -> {in_memory}")
                loads += [f"%{name} = arith.trunci {raw} : {in_memory} to !{name}"] * is_mask
            else:
                stores += [f"{raw} = arith.extui %{name} : !{name} to {in_memory}"] * is_mask
                stores.append(f"tile.store {raw}, {address} : {in_memory}, {base}")
        lines = [
            *aliases,
            f"func.func @kernel({', '.join(parameters)}) attributes {{tile.kernel}} {{",
            "%origin = arith.constant 0 : index",
            *[*loads, code, *stores],
            "return\n}",
        ]
        program = tilenpu.compile("\n".join(lines), chip, cache=False, compile_mode="simd")
        with tilenpu.device(chip, check=True):
            program.launch((1,), *named.values())
        return outputs

    return run
