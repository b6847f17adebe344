"""Errors and locations name the user's own line and column, whatever the translation did."""

import pytest

from tilenpu_dialects import context, syntax

UB = "memref<8xf32, #hivm.address_space<ub>>"


def in_function(body):
    return f"func.func @f(%a: {UB}, %x: f32) {{\n{body}\nreturn\n}}"


def marked(text):
    """The text without its `^^` mark, and the mark's line and column."""
    before = text.partition("^^")[0]
    return text.replace("^^", ""), (before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"hivm.hir.vexp ins(%a : {UB}) ^^out(%a : {UB})", "'hivm.hir.vexp' expected 'outs'"),
        (f"hivm.hir.vexp ins(%a : {UB})^^", "expected 'outs'"),
        (f"hivm.hir.vexp ins(%a : {UB})\n  outs(^^%b : {UB})", "undeclared SSA value"),
        (f"hivm.hir.vadd ins(%a, %x : {UB}^^) outs(%a : {UB})", "expected 2 types"),
        (f"hivm.hir.vexp ins(%a : {UB}) outs(%a : memref<8x^^float>)", "expected"),
        (f"hivm.hir.vexp ins(%a : {UB}) outs(^^%a : memref<8xf32>)", f"vs '{UB}'"),
        ("hivm.hir.vexp ins(%a : memref^^<8xf32) outs()", "this '<' is never closed"),
        ("hivm.hir.pipe_barrier[^^<PIPE_W>]", "expected one of PIPE_S, PIPE_V"),
        ("hivm.hir.set_flag[<PIPE_V>, <PIPE_S>, ^^<EVENT_ID8>]", "EVENT_ID7 for 'static_event_id'"),
        ("hivm.hir.set_ctrl true at ctrl[^^]", "expected an i64 for 'idx'"),
        ("%0 = memref.alloc() : memref<8xf32, #hivm.address_space<^^l2>>", "one of gm, ub"),
        ("^^hivm.hir.vfoo", "'hivm.hir.vfoo' is unknown"),
        (f'^^"hivm.hir.vexp"(%a, %a) : ({UB}, {UB}) -> ()', "a size for each of src, dst"),
        ("%0 = bufferization.to_tensor %x : ^^f32", "expected a memref type"),
        ('hivm.hir.set_mask_norm {s = "é"} ^^hivm.hir.set_ctrl true at ctrl[99]', "64-bit"),
    ],
)
def test_error(body, message):
    text, position = marked(in_function(body))
    with context(), pytest.raises(syntax.ParseError) as raised:
        syntax.parse(text, "in.mlir")
    assert message in raised.value.message
    assert (raised.value.file, raised.value.line, raised.value.column) == ("in.mlir", *position)


def test_verifier_error_is_at_the_ops_own_location():
    text = in_function('hivm.hir.set_ctrl true at ctrl[99] loc("x"("kernel.py":7:3))')
    with context(), pytest.raises(syntax.ParseError, match=r"^kernel\.py:7:3: "):
        syntax.parse(text, "in.mlir")


def test_locations_after_translated_text():
    body = f"hivm.hir.vexp ins(%a : {UB})\n  outs(%a : {UB}) %0 = ^^arith.negf %x : f32"
    text, (line, column) = marked(in_function(body))
    with context():
        module = syntax.parse(text, "in.mlir")
        block = module.body.operations[0].regions[0].blocks[0]
        assert str(block.operations[0].location) == 'loc("in.mlir":2:1)'
        assert str(block.operations[1].location) == f'loc("in.mlir":{line}:{column})'
        assert str(block.arguments[1].location) == f'loc("in.mlir":1:{text.index("%x") + 1})'


def test_ranges_are_printed_as_their_start():
    """LLVM 19 cannot read a range."""
    with context():
        module = syntax.parse(in_function('hivm.hir.init_debug loc("k.py":7:3 to 8:1)'), "in.mlir")
        assert 'loc("k.py":7:3)' in syntax.print_op(module.operation, locations=True)
