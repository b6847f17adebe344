"""Markdown tables that are printed a row at a time, as the figures come in."""


def heading(*labels: str) -> None:
    row(*labels)
    print("|---|" + "--:|" * (len(labels) - 1))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
