"""Each kernel is correct, and has a race once the lines marked `// orders` are taken out."""

import re

import numpy as np
import pytest

import tilenpu

TYPES = """
!tile = memref<16xf32, #ub>  !array = memref<16xf32, #gm>  !word = memref<1xi64, #gm>
!matrix = memref<4x16xf32, #ub>  !left = memref<4x8xf32, strided<[16, 1]>, #ub>
!right = memref<4x8xf32, strided<[16, 1], offset: 8>, #ub>
""".replace("\n", " ")
PARAMETERS = "%x: !array, %y: !array, %lock: !word, %one: f32"
TILE = "%t = hivm.hir.pointer_cast(%a0) : !tile"
LOAD = "hivm.hir.load ins(%x : !array) outs(%t : !tile)"
RELOAD = "hivm.hir.load ins(%y : !array) outs(%t : !tile)"
STORE = "hivm.hir.store ins(%t : !tile) outs(%y : !array)"
FILL = "hivm.hir.vbrc ins(%one : f32) outs(%t : !tile)"
EXP = "hivm.hir.vexp ins(%t : !tile) outs(%t : !tile)"
ALL = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
_OWN, _FIRST = "memref<1xf32, strided<[1], offset: ?>, #gm>", "memref<1xf32, #ub>"
# Element %i of %y, by DMA, since the elements share a cache line.
STORE_OWN = f"""%first = hivm.hir.pointer_cast(%a0) : {_FIRST} {FILL} {ALL}
%own = memref.subview %y[%i] [1] [1] : !array to {_OWN}
hivm.hir.store ins(%first : {_FIRST}) outs(%own : {_OWN}) {ALL}"""


def flag(source, target, op="set wait"):
    return " ".join(
        f"hivm.hir.{name}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID0>]"
        for name in op.split()
    )


def orders(line):
    return f"{line} // orders"


def launch(program, grid=1):
    arrays = np.ones(16, np.float32), np.zeros(16, np.float32), np.zeros(1, np.int64)
    with tilenpu.device(check=True):
        program.launch(grid, *arrays, 1.0)
    return arrays[1]


def race_in(program, grid=1):
    with pytest.raises(tilenpu.DeviceError) as caught:
        launch(program, grid)
    assert caught.value.kind == "race"
    return caught.value


def unordered(body):
    return re.sub(r".*// orders", "", body)


@pytest.fixture
def pair(kernel):
    def run(*lines, grid=1):
        body = "\n".join([TILE, *lines])
        launch(kernel(PARAMETERS, body, types=TYPES), grid)
        return race_in(kernel(PARAMETERS, unordered(body), types=TYPES), grid)

    return run


@pytest.fixture
def single(kernel):
    return lambda *lines: kernel(PARAMETERS, "\n".join([TILE, *lines]), types=TYPES)


def test_read_after_write(pair):
    error = pair(LOAD, orders(flag("MTE2", "V")), EXP)
    assert error.message.startswith("read after write of bytes [0, 64) of UB")
    assert (error.line, error.notes[0].trace[0].line, error.core) == (5, 3, "AIV 0")
    assert "set_flag[<PIPE_MTE2>, <PIPE_V>, ...]" in error.notes[1].message


def test_write_after_read(pair):
    error = pair(FILL, ALL, STORE, orders(flag("MTE3", "MTE2")), LOAD)
    assert error.message.startswith("write after read")


def test_write_after_write_on_one_pipe(pair):
    error = pair(LOAD, orders("hivm.hir.pipe_barrier[<PIPE_MTE2>]"), LOAD)
    assert "pipe_barrier[<PIPE_MTE2>]" in error.notes[1].message


def test_a_chain_of_flags_orders_its_ends(pair):
    pair(LOAD, flag("MTE2", "V"), orders(flag("V", "MTE3")), STORE)


def test_a_set_does_not_hold_its_own_pipe(pair):
    pair(FILL, flag("V", "MTE3"), orders(flag("MTE3", "V")), EXP)


def test_a_set_covers_only_earlier_work(single):
    race_in(single(flag("MTE2", "V", "set"), LOAD, flag("MTE2", "V", "wait"), EXP))


def test_the_scalar_pipe_waits_for_others_but_they_need_not_wait_for_it(pair):
    scalar = "%v = memref.load %t[%c3] : !tile"
    assert "bytes [12, 16)" in pair(FILL, orders(flag("V", "S")), scalar, LOAD).message


def test_the_set_that_releases_a_held_instruction_orders_it_after_the_scalar_work_before(single):
    scalar = "memref.store %one, %t[%c0] : !tile"
    held = (flag("MTE2", "V", "wait"), FILL)
    launch(single(*held, scalar, flag("MTE2", "V", "set")))
    race_in(single(*held, flag("MTE2", "V", "set"), scalar))


def test_a_temp_buffer_is_written(pair):
    pair(
        "%sum = hivm.hir.pointer_cast(%a64) : memref<1xf32, #ub>",
        "%other = hivm.hir.pointer_cast(%a256) : !tile",
        FILL,
        ALL,
        "hivm.hir.vreduce <sum> ins(%t : !tile) outs(%sum : memref<1xf32, #ub>)"
        " temp_buffer(%other : !tile) reduce_dims = [0]",
        orders(flag("V", "MTE2")),
        "hivm.hir.load ins(%x : !array) outs(%other : !tile)",
    )


def test_interleaved_rows_do_not_overlap(single):
    views = (
        "%m = hivm.hir.pointer_cast(%a0) : !matrix",
        "%left = memref.subview %m[0, 0] [4, 8] [1, 1] : !matrix to !left",
        "%right = memref.subview %m[0, 8] [4, 8] [1, 1] : !matrix to !right",
        "hivm.hir.vbrc ins(%one : f32) outs(%right : !right)",
    )
    launch(single(*views, "hivm.hir.vbrc ins(%one : f32) outs(%left : !left)"))
    assert "bytes [32, 64)" in race_in(single(*views, FILL)).message


def test_an_old_access_is_not_forgotten(pair):
    pair(
        FILL,
        "%other = hivm.hir.pointer_cast(%a256) : !tile",
        "scf.for %i = %c0 to %c2000 step %c1 {",
        "  hivm.hir.pipe_barrier[<PIPE_V>]",
        "  hivm.hir.vbrc ins(%one : f32) outs(%other : !tile)",
        "}",
        orders(flag("V", "MTE3")),
        STORE,
    )


def test_store_then_reload(pair):
    other = "%u = hivm.hir.pointer_cast(%a256) : !tile"
    reload = RELOAD.replace("%t", "%u")
    error = pair(other, FILL, ALL, STORE, orders(flag("MTE3", "MTE2")), reload)
    assert "of argument 1" in error.message


def test_programs_may_write_the_same_value(single):
    assert launch(single(FILL, ALL, STORE, ALL, RELOAD), grid=60).all()
    by_block = (
        "%block = hivm.hir.get_block_idx -> i64",
        "%value = arith.sitofp %block : i64 to f32",
    )
    launch(single("memref.store %one, %y[%c1] : !array"), grid=2)
    error = race_in(single(*by_block, "memref.store %value, %y[%c1] : !array"), grid=2)
    assert error.message.startswith("write after write of bytes [4, 8) of argument 1")
    assert "program id (0, 0, 0)" in error.notes[0].message
    race_in(single(*by_block, FILL.replace("%one", "%value"), ALL, STORE), grid=2)


def test_a_write_of_the_same_value_does_not_hide_the_one_before(single):
    same = "memref.store %one, %y[%c1] : !array"
    in_second = (
        "%block = hivm.hir.get_block_idx -> i64",
        "%second = arith.cmpi eq, %block, %a1 : i64",
        "%two = arith.addf %one, %one : f32",
    )
    again = "scf.if %second {{ memref.store {}, %y[%c1] : !array }}"
    launch(single(same, *in_second, again.format("%one")), grid=2)
    race_in(single(same, *in_second, again.format("%two")), grid=2)


def test_atomics_do_not_race_with_each_other(single):
    assert (launch(single(FILL, ALL, STORE + " atomic = <add>"), grid=60) == 60).all()
    race_in(single(RELOAD, ALL, STORE + " atomic = <add>"), grid=2)


def test_a_lock_orders_only_what_has_finished(pair):
    error = pair(
        "scf.while : () -> () {",
        "  %held = memref.atomic_rmw assign %a1, %lock[%c0] : (i64, !word) -> i64",
        "  %busy = arith.cmpi ne, %held, %a0 : i64",
        "  scf.condition(%busy)",
        "} do { scf.yield }",
        *(RELOAD, ALL, EXP, ALL, STORE),
        orders(flag("MTE3", "S")),
        "%was = memref.atomic_rmw assign %a0, %lock[%c0] : (i64, !word) -> i64",
        grid=60,
    )
    assert "programs run in any order" in error.notes[1].message


def test_the_last_program_to_arrive_may_read_what_the_others_wrote(single):
    arrive = (
        "%block = hivm.hir.get_block_idx -> i64",
        "%i = arith.index_cast %block : i64 to index",
        STORE_OWN,
        "%ticket = memref.atomic_rmw addi %a1, %lock[%c0] : (i64, !word) -> i64",
    )
    last = "%last = arith.cmpi eq, {}, %a15 : i64 scf.if %last {{ " + RELOAD + " }}"
    launch(single(*arrive, last.format("%ticket")), grid=16)
    race_in(single(*arrive, last.format("%block")), grid=16)


@pytest.mark.parametrize("silent", [0, 20, 33])
def test_one_reader_among_many_does_not_say_that_it_has_finished(single, silent):
    def program(absent, arrivals):
        return single(
            *(RELOAD, ALL, "%block = hivm.hir.get_block_idx -> i64"),
            f"%arrives = arith.cmpi ne, %block, %a{absent} : i64",
            "scf.if %arrives {",
            "  %ticket = memref.atomic_rmw addi %a1, %lock[%c0] : (i64, !word) -> i64",
            f"  %last = arith.cmpi eq, %ticket, %a{arrivals - 1} : i64",
            "  scf.if %last { memref.store %one, %y[%c0] : !array }",
            "}",
        )

    assert launch(program(absent=60, arrivals=60), grid=60)[0] == 1
    error = race_in(program(absent=silent, arrivals=59), grid=60)
    assert f"program id ({silent}, 0, 0)" in error.notes[0].message


def test_a_grid_barrier_orders_programs(pair):
    pair(
        "%block = hivm.hir.get_block_idx -> i64",
        "%i = arith.index_cast %block : i64 to index",
        STORE_OWN,
        orders(
            "hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = 0"
            " sync_instr_mode = <INTER_BLOCK_SYNCHRONIZATION>"
        ),
        orders("hivm.hir.sync_block_wait[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = 0"),
        RELOAD,
        grid=16,
    )


def test_programs_that_share_a_core_still_race(single):
    loop = "scf.for %p = %c0 to %c2 step %c1 { " + " ".join([RELOAD, ALL, EXP, ALL, STORE, ALL])
    launch(single(loop + " }"))
    error = race_in(single(loop + " } {tilenpu.program_loop}"), grid=(1, 2))
    assert "program id (0, 1, 0)" in error.message


def test_between_the_cube_and_its_vector_cores(mixed):
    cube = "\n".join(
        [
            "memref.store %one, %y[%c0] : !array",
            orders("hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = 4"),
        ]
    )
    wait = orders("hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = 4")
    vector = "\n".join([TILE, wait, RELOAD])
    launch(mixed(PARAMETERS, cube, vector, TYPES))
    error = race_in(mixed(PARAMETERS, unordered(cube), unordered(vector), TYPES))
    assert "on pipe S of AIC 0" in error.notes[0].message
    assert "sync_block_set" in error.notes[1].message


def test_a_barrier_over_all_cores_orders_the_cubes_before_the_vector_cores(mixed):
    barrier = orders(
        "hivm.hir.sync_block[<ALL>] tcube_pipe = <PIPE_FIX> tvector_pipe = <PIPE_MTE3>"
    )
    cube = "\n".join(["memref.store %one, %y[%c0] : !array", barrier])
    vector = "\n".join([TILE, barrier, RELOAD])
    launch(mixed(PARAMETERS, cube, vector, TYPES), grid=3)
    race_in(mixed(PARAMETERS, unordered(cube), unordered(vector), TYPES), grid=3)


def test_between_the_two_vector_cores(mixed):
    mode = "sync_instr_mode = <INTER_SUBBLOCK_SYNCHRONIZATION>"
    vector = "\n".join(
        [
            TILE,
            "%sub = hivm.hir.get_sub_block_idx -> i64",
            "%i = arith.index_cast %sub : i64 to index",
            STORE_OWN,
            orders(f"hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = 4 {mode}"),
            orders("hivm.hir.sync_block_wait[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = 4"),
            RELOAD,
        ]
    )
    launch(mixed(PARAMETERS, "", vector, TYPES))
    assert race_in(mixed(PARAMETERS, "", unordered(vector), TYPES)).core == "AIV 1"


@pytest.mark.parametrize(
    ("source", "target", "is_safe"),
    [
        (1024, 1024, True),
        (1024, 1536, True),
        (1024, 768, True),
        (1024, 1056, False),
        (1024, 992, False),
    ],
    ids=["in place", "apart", "a repeat behind", "ahead", "behind within a repeat"],
)
def test_a_vector_op_on_overlapping_operands(kernel, source, target, is_safe):
    program = kernel(
        PARAMETERS,
        f"""%s = hivm.hir.pointer_cast(%a{source}) : !long
        %d = hivm.hir.pointer_cast(%a{target}) : !long
        hivm.hir.vexp ins(%s : !long) outs(%d : !long)""",
        types=f"{TYPES} !long = memref<128xf32, #ub>",
    )
    if is_safe:
        launch(program)
    else:
        fault = race_in(program)
        assert (fault.line, "partly overlap" in fault.message) == (4, True)


def test_a_cast_in_place_may_narrow_but_not_widen(kernel):
    def cast(source, target):
        body = """%s = hivm.hir.pointer_cast(%a0) : !s  %d = hivm.hir.pointer_cast(%a0) : !d
        hivm.hir.vcast ins(%s : !s) outs(%d : !d)"""
        aliases = f"!s = memref<256x{source}, #ub> !d = memref<256x{target}, #ub>"
        return kernel(PARAMETERS, body, types=f"{TYPES} {aliases}")

    launch(cast("f32", "f16"))
    assert "element 0 of the output is written to byte 2" in race_in(cast("f16", "f32")).message


def test_interleaved_halves_do_not_overlap(kernel):
    body = """%m = hivm.hir.pointer_cast(%a0) : !matrix
    %l = memref.subview %m[0, 0] [4, 8] [1, 1] : !matrix to !left
    %r = memref.subview %m[0, 8] [4, 8] [1, 1] : !matrix to !right
    hivm.hir.vexp ins(%l : !left) outs(%r : !right)"""
    launch(kernel(PARAMETERS, body, types=TYPES))


@pytest.mark.parametrize(("reader", "pipe"), [(STORE, "MTE3"), (EXP, "V")])
def test_scalar_store_needs_a_flag(pair, reader, pipe):
    store = "memref.store %one, %t[%c3] : !tile"
    error = pair(FILL, ALL, store, orders(flag("S", pipe)), reader)
    assert error.message.startswith("read after write of bytes [12, 16) of UB")
    assert f"set_flag[<PIPE_S>, <PIPE_{pipe}>, ...]" in error.notes[1].message


@pytest.mark.parametrize("step", [16, 15])
def test_scalar_stores_of_two_cores_into_one_cache_line(kernel, step):
    body = f"""%block = hivm.hir.get_block_idx -> i64
        %i = arith.index_cast %block : i64 to index
        %at = arith.muli %i, %c{step} : index
        memref.store %one, %y[%at] : memref<32xf32, #gm>"""
    program, y = kernel("%y: memref<32xf32, #gm>, %one: f32", body), np.zeros(32, np.float32)
    with tilenpu.device(check=True):
        if step == 16:
            program.launch(2, y, 1.0)
            assert np.flatnonzero(y).tolist() == [0, 16]
        else:
            with pytest.raises(tilenpu.DeviceError, match=r"cache line at bytes \[0, 64\)"):
                program.launch(2, y, 1.0)
