"""Lines and tables for people: drawn by rich in a terminal, and whole, tab-separated values in a pipe.

Cells are never read as markup, and control characters in them are escaped.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from mesh_cli.commands.console import STDOUT, has_colour, is_terminal, print_lines, write
from mesh_cli.core.money import Money
from mesh_cli.core.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

_GAP = 2
_NARROWEST_NAME = 12
_BAR_WIDTHS = range(6, 25)


class Styled(NamedTuple):
    text: str
    style: str


class Bar(NamedTuple):
    """Drawn only in a terminal, where glyphs tell the parts apart as well as colours do."""

    spent: int
    reserved: int
    whole: int
    is_ceiling: bool = False


type Span = str | Styled
type Cell = Span | Money | Bar | None

LEGEND = (Styled("█", "green"), Styled(" spent  ", "dim"), Styled("▒", "yellow"), Styled(" reserved  ░ left", "dim"))


def dim(text: str) -> Styled:
    return Styled(text, "dim")


def bold(text: str) -> Styled:
    return Styled(text, "bold")


class View:
    def __init__(self) -> None:
        self.is_terminal = is_terminal(STDOUT)
        if self.is_terminal:
            from rich.console import Console

            colour = has_colour(STDOUT)
            self._console = Console(color_system="standard" if colour else None, highlight=False, markup=False)

    def line(self, *spans: Span) -> None:
        if self.is_terminal:
            self._print(_text(spans))
        else:
            print_lines(["".join(map(_plain, spans))])

    def facts(self, facts: Sequence[tuple[str, Span]]) -> None:
        """Labels with their values beside them."""
        if not self.is_terminal:
            print_lines(f"{label}\t{_plain(value)}" for label, value in facts)
            return
        from rich.table import Table

        grid = Table.grid(padding=(0, _GAP))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        for label, value in facts:
            grid.add_row(label, _text([value]))
        self._print(grid)

    def quotation(self, title: str, text: str, most_lines: int | None) -> None:
        """Someone else's text in a terminal, inside a border that even its wrapped lines cannot leave."""
        from rich.panel import Panel
        from rich.text import Text

        width = self._console.width - 4
        shown = text if most_lines is None else text[: most_lines * width]
        safe = Text("\n".join(printable(line.expandtabs(4)) for line in shown.split("\n")))
        lines = safe.wrap(self._console, width, overflow="fold")
        is_cut = shown != text or len(lines) > (most_lines or len(lines))
        self._print(
            Panel(
                Text("\n").join(lines[:most_lines]),
                title=Text(title),
                title_align="left",
                subtitle=Text(f"{len(text):,} characters in all; --all shows them") if is_cut else None,
                subtitle_align="right",
                border_style="dim",
            )
        )

    def table(self, titles: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
        """Money is aligned on its decimal point and never cut; the first column gives way, after the bars."""
        if not self.is_terminal:
            kept = [at for at in range(len(titles)) if not isinstance(rows[0][at], Bar)]
            print_lines("\t".join(_plain(row[at]) for at in kept) for row in (titles, *rows))
            return
        from rich.table import Table

        columns = list(zip(*rows, strict=True))
        drawn = {at: _column(cells) for at, cells in enumerate(columns) if not isinstance(cells[0], Bar)}
        widths = {at: max(len(titles[at]), *(cell.cell_len for cell in cells)) for at, cells in drawn.items()}
        spare = self._console.width - sum(widths.values()) - _GAP * (len(drawn) - 1)
        for at in set(range(len(columns))) - set(drawn):
            if spare - _GAP in _BAR_WIDTHS or spare - _GAP > _BAR_WIDTHS[-1] or widths[0] + spare > 3 * _NARROWEST_NAME:
                widths[at] = max(_BAR_WIDTHS[0], min(spare - _GAP, _BAR_WIDTHS[-1]))
                drawn[at] = [_bar(bar, widths[at]) for bar in columns[at]]
                spare -= widths[at] + _GAP
        if spare < 0:
            widths[0] = max(_NARROWEST_NAME, widths[0] + spare)

        table = Table(box=None, padding=(0, _GAP, 0, 0), pad_edge=False, header_style="bold")
        for at in sorted(drawn):
            is_money = any(isinstance(cell, Money) for cell in columns[at])
            table.add_column(titles[at], justify="right" if is_money else "left", width=widths[at], overflow="fold")
        for row in zip(*(drawn[at] for at in sorted(drawn)), strict=True):
            table.add_row(*row)
        self._print(table)

    def _print(self, renderable: "RenderableType") -> None:
        with self._console.capture() as capture:
            self._console.print(renderable)
        write(capture.get())


def _plain(cell: Cell) -> str:
    return printable(cell.text if isinstance(cell, Styled) else "" if cell is None else str(cell))


def _text(spans: Sequence[Cell]) -> "Text":
    from rich.text import Text

    return Text.assemble(*((_plain(span), span.style if isinstance(span, Styled) else "") for span in spans))


def _column(cells: Sequence[Cell]) -> list["Text"]:
    tails = [len(str(cell).partition(".")[2]) if isinstance(cell, Money) else 0 for cell in cells]
    # No-break spaces, since rich strips ordinary ones from the end of a right-aligned cell.
    return [
        _text([cell, "\xa0" * (max(tails) - tail) if tail else ""]) for cell, tail in zip(cells, tails, strict=True)
    ]


def _bar(bar: Bar, width: int) -> "Text":
    def cells(amount: int) -> int:
        # Any amount at all shows, and a bar is full only when nothing is left.
        return width if amount >= bar.whole else min(width - 1, -(-amount * width // bar.whole))

    spent = cells(bar.spent) if bar.spent else 0
    used = cells(bar.spent + bar.reserved) if bar.reserved else spent
    is_full = bar.is_ceiling and bar.spent + bar.reserved >= bar.whole
    return _text(
        [
            Styled("█" * spent, "red" if is_full else "green"),
            Styled("▒" * (used - spent), "yellow"),
            dim(("░" if bar.is_ceiling else " ") * (width - used)),
        ]
    )
