"""Tables for the terminal."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

STAND_IN = "*"
STAND_IN_NOTE = (
    f"{STAND_IN} is or includes an open stand-in for a corpus of the paper: not comparable with its figures"
)

Row = Sequence[str | Text]


def interval(bounds: tuple[float, float] | None, sign: str = "") -> str:
    return f"[{bounds[0]:{sign}.1f}, {bounds[1]:{sign}.1f}]" if bounds else ""


def print_table(
    header: Sequence[str], sections: Iterable[Iterable[Row]], numeric: Collection[str] = ()
) -> None:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(name, justify="right" if name in numeric else "left", no_wrap=True)
    for rows in sections:
        for row in rows:
            table.add_row(*row)
        table.add_section()
    # Names are text, never markup, and a narrow window must not cut a number short.
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)
