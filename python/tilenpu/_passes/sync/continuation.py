"""Finds inner loops whose runs can be ordered as if they were one long run.

The flags between their iterations then stay set from one run to the next, so the first loads of a
run overlap the end of the run before.
"""

from collections.abc import Iterator

from tilenpu._analysis.dependences import Body, Cells


def continue_loops(body: Body, around: tuple[Body, ...] = ()) -> dict[Body, Body]:
    """The outermost loop around each inner one that has buffers to itself there.

    The loops around it are told that they need not order these.
    """
    found = {}
    if around and body.repeats and body.exit is None and not body.unshared:
        doubled = [each for each in body.accesses() if each.loop is body]
        if doubled and (own := _own_cells(body, around[0])) & doubled[0].copies[0]:
            found[body] = around[0]
            for outer in around:
                outer.settled |= own
    for nested in (each for step in body.steps for each in step.bodies if not each.is_sealed):
        found |= continue_loops(nested, (*around, body) if body.repeats else around)
    return found


def _own_cells(loop: Body, outer: Body) -> Cells:
    return frozenset().union(*_cells_in(loop, None)).difference(*_cells_in(outer, loop))


def _cells_in(body: Body, without: Body | None) -> Iterator[Cells]:
    for step in body.steps:
        yield from (copy for access in step.own for copy in access.copies)
        for nested in step.bodies:
            if nested is not without and not nested.is_sealed:
                yield from _cells_in(nested, without)
