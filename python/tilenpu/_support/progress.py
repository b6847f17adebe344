"""A progress bar on standard error, for work that turns out to be long, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_PATIENCE = 1.0  # seconds


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[str], None]]:
    """Yields what to call with the name of each step as it starts."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich import console
    from rich import progress as bars

    bar = bars.Progress(
        bars.TextColumn(title),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    task, began, done = bar.add_task("", total=total), time.monotonic(), 0
    with ExitStack() as shown:

        def start(step: str) -> None:
            nonlocal done
            # A loop may take more steps than were foreseen.
            bar.update(task, description=step, completed=done, total=max(total, done + 1))
            done += 1
            if bar.live.is_started:
                bar.refresh()
            elif time.monotonic() - began >= _PATIENCE:
                shown.enter_context(bar)

        yield start
