"""What cannot be written as Ascend C is refused at its line."""

import pytest

import tilenpu

UB = "memref<{}, #hivm.address_space<ub>>"
GM = "memref<?xf32, #hivm.address_space<gm>>"


def kernel(body: str, type: str = "64xf32") -> str:
    return f"""func.func @k(%x: {GM}, %n: i64)
        attributes {{hacc.entry, hivm.func_core_type = #hivm.func_core_type<AIV>}} {{
      %at = arith.constant 0 : i64
      %a = hivm.hir.pointer_cast(%at) : {UB.format(type)}
      {body.replace("!t", UB.format(type))}
      return
    }}"""


@pytest.mark.parametrize(
    ("body", "type", "message"),
    [
        ("hivm.hir.vsin ins(%a : !t) outs(%a : !t)", "64xf32", "'hivm.hir.vsin' cannot be emitted"),
        ("hivm.hir.vadd ins(%a, %a : !t, !t) outs(%a : !t)", "64xi64", "on i64"),
        ("hivm.hir.vexp ins(%a : !t) outs(%a : !t)", "4x3xf32, strided<[5, 1]>", "32-byte block"),
        (f"hivm.hir.load ins(%x : {GM}) outs(%a : !t)", "64xf32", "needs the size of an array"),
        ("hivm.hir.set_flag[<PIPE_V>, <PIPE_S>, %n]", "64xf32", "chosen among constants"),
        (
            "hivm.hir.vsort ins(%a : !t) outs(%a : !t) descending = true sort_axis = 0",
            "64xf32",
            "without a temp_buffer of 320",
        ),
    ],
)
def test_a_form_that_the_api_lacks(body, type, message):
    with pytest.raises(tilenpu.UnsupportedError, match=message) as raised:
        tilenpu.load(kernel(body, type)).ir("ascendc")
    assert raised.value.line == 5


def test_a_950_is_named():
    with pytest.raises(tilenpu.UnsupportedError, match=r"910B only.*Ascend950PR_9589"):
        tilenpu.compile(kernel(""), target="Ascend950").ir("ascendc")
