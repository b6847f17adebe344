"""The 950's HIVM goes through every stage of the vendor's back end that is open."""

import re
import subprocess

import pytest

import tilenpu
from tilenpu._driver.vendor import tool_folder

pytestmark = pytest.mark.skipif(tool_folder() is None, reason="needs ascendnpu-ir")

STAGES = """hacc-append-device-spec{target=Ascend950PR_9589} annotation-lowering
    hivm-memref-alloc-to-alloca func.func(hivm-insert-init-and-finish-for-debug)
    hivm-mark-disable-load convert-hivm-to-std convert-hivmave-to-std expand-strided-metadata
    convert-hivmave-to-ave-intrin func.func(hoist-vstas) convert-ascend-dpx-to-hivmregbaseintrins
    decompose-frem convert-scf-to-cf lower-affine arith-expand"""
INTEGERS, FLOATS = ("i8", "i16", "i32", "i64"), ("f16", "bf16", "f32")
# By whether the type is a float.
BINARY = (
    "addi subi muli divsi divui remsi remui maxsi minsi maxui minui andi ori xori shli shrsi shrui",
    "addf subf mulf divf maximumf minimumf maxnumf minnumf",
)
UNARY = ("absi", "absf exp exp2 log log2 sqrt rsqrt erf tanh sin cos floor ceil round roundeven")
PREDICATES = ("eq ne slt sge ult uge", "oeq une olt oge")
COMBINERS = ("addi maxsi minsi maxui minui", "addf maximumf minimumf")
ATOMICS = ("add max umin and xor xchg", "add max xchg")


def casts(source, target):
    if source in FLOATS and target in INTEGERS:
        return ["fptosi", "fptoui"]
    if source in INTEGERS and target in FLOATS:
        return ["sitofp", "uitofp"]
    growth = int(target.lstrip("bfi")) - int(source.lstrip("bfi"))
    narrowing, widening = (("trunci", "extsi extui"), ("truncf", "extf"))[source in FLOATS]
    return [] if growth == 0 else (widening if growth > 0 else narrowing).split()


def every_op(element):
    """A kernel that stores the result of each op, on rows that are not aligned."""
    kind, tile = element in FLOATS, f"tensor<3x5x{element}>"
    results = [(f"math.{name} %x : {tile}", tile) for name in UNARY[kind].split()]
    for name in BINARY[kind].split():
        results += [(f"arith.{name} %x, {other} : {tile}", tile) for other in ("%y", "%s")]
    for name in PREDICATES[kind].split():
        choice = f"arith.select %RESULT, %x, %s : tensor<3x5xi1>, {tile}"
        results.append((f"arith.cmp{'if'[kind]} {name}, %x, %s : {tile} ; {choice}", tile))
    for other in (*INTEGERS, *FLOATS):
        to = f"tensor<3x5x{other}>"
        results += [(f"arith.{name} %x : {tile} to {to}", to) for name in casts(element, other)]
    for name in COMBINERS[kind].split():
        body = f"^bb0(%a: {element}, %b: {element}): %c = arith.{name} %a, %b : {element}"
        for axis, shape in enumerate(("1x5", "3x1")):
            total = f"tensor<{shape}x{element}>"
            reduce = f"tile.reduce %x axis = {axis} : {tile} -> {total}"
            results.append((f"{reduce} {{ {body} tile.yield %c : {element} }}", total))
    turned = f"tensor<5x3x{element}>"
    results.append((f"tile.transpose %x [1, 0] : {tile} -> {turned}", turned))
    target = f"%{element}[%zero] strides[%five, %one]"
    for name in ATOMICS[kind].split():
        results.append((f"tile.atomic <{name}> %x, {target} : {tile}, memref<?x{element}>", tile))
    results.append(
        (f"tile.atomic <cas> %x, {target} expected(%y) : {tile}, memref<?x{element}>", tile)
    )
    lines = []
    for n, (text, type) in enumerate(results):
        first, _, second = text.partition(" ; ")
        lines.append(f"%t{n} = {first}")
        if second:
            lines.append(f"%r{n} = {second.replace('RESULT', f't{n}')}")
        name = type[:-1].rpartition("x")[2]
        place = f"%out_{name}[%at{n}] strides[%five, %one]"
        lines.append(f"%at{n} = arith.constant {32 * n} : index")
        lines.append(f"tile.store %{'r' if second else 't'}{n}, {place} : {type}, memref<?x{name}>")
    outputs = ", ".join(f"%out_{name}: memref<?x{name}>" for name in (*INTEGERS, *FLOATS))
    return f"""func.func @every(%{element}: memref<?x{element}>, %scalar: {element}, {outputs})
        attributes {{tile.kernel}} {{
      %zero = arith.constant 0 : index  %one = arith.constant 1 : index
      %five = arith.constant 5 : index
      %x = tile.load {target} : memref<?x{element}> -> {tile}
      %row = tile.load {target} : memref<?x{element}> -> tensor<1x5x{element}>
      %y = tile.broadcast %row : tensor<1x5x{element}> -> {tile}
      %s = tensor.splat %scalar : {tile}
      {chr(10).join(lines)}
      return }}"""


@pytest.mark.parametrize("mode", ["unstructured_in_simt", "simt_only"])
@pytest.mark.parametrize("element", [*INTEGERS, *FLOATS])
def test_every_op_lowers_and_links(element, mode):
    text = tilenpu.compile(every_op(element), target="Ascend950", compile_mode=mode).ir("hivm")
    assert "launch_func" in text
    assert "vf_mode<SIMT>" not in text
    pipeline = f"--pass-pipeline=builtin.module({','.join(STAGES.split())})"
    done = subprocess.run(
        [tool_folder() / "bishengir-opt-a5", "--mlir-disable-threading", pipeline],
        input=text,
        capture_output=True,
        text=True,
        env={"LLVM_DISABLE_SYMBOLIZATION": "1"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert not set(re.findall(r"\b(?:ave\.hir|ascend_dpx)\.[\w.]+", done.stdout))
    assert mode != "simt_only" or not re.search(r"math\.|memref\.(load|store|\w*atomic)", text)
    library = (tool_folder().parent / "lib" / "meta_op.aiv.c310.bc").read_bytes()
    declared = re.findall(r"(?:func\.func private|llvm\.func) @(?!every)(\w+)", done.stdout)
    assert declared or mode == "simt_only"
    assert [name for name in set(declared) if name.encode() not in library] == []
