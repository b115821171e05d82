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
_UUID_WIDTH = 36
_NARROWEST_BAR = 6
_WIDEST_BAR = 24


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
type Cell = Span | Money | None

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

    def table(self, titles: Sequence[str], rows: Sequence[Sequence[Cell]], bars: Sequence[Bar]) -> None:
        """A name, then amounts, then a bar. Amounts are never cut; the bar shrinks and the name folds."""
        if not self.is_terminal:
            print_lines("\t".join(map(_plain, row)) for row in (titles, *rows))
            return
        from rich.text import Text

        names = [_text([bold(titles[0])]), *(_text([row[0]]) for row in rows)]
        columns = [_aligned(titles[at], [row[at] for row in rows]) for at in range(1, len(titles))]
        room = self._console.width - sum(len(column[0]) for column in columns)
        longest = max(name.cell_len for name in names)
        bar_width = min(_WIDEST_BAR, room - _GAP - min(longest, _UUID_WIDTH))
        if bar_width < _NARROWEST_BAR:
            # A ceiling's bar is worth folding a name for. Elsewhere, an id that can be copied whole is worth more.
            fits = bars[0].is_ceiling and room - _GAP - _NARROWEST_BAR >= _NARROWEST_NAME
            bar_width = _NARROWEST_BAR if fits else 0
        name_width = min(longest, max(_NARROWEST_NAME, room - (bar_width and bar_width + _GAP)))

        lines = []
        for name, bar, *amounts in zip(names, [None, *bars], *columns, strict=True):
            first, *rest = name.wrap(self._console, name_width, overflow="fold")
            first.align("left", name_width)
            line = Text.assemble(first, ("".join(amounts), "" if bar else "bold"))
            if bar and bar_width:
                line += _text([" " * _GAP, *_drawn(bar, bar_width)])
            line.rstrip()
            lines += [line, *rest]
        self._print(Text("\n").join(lines), soft_wrap=True)

    def _print(self, renderable: "RenderableType", *, soft_wrap: bool = False) -> None:
        with self._console.capture() as capture:
            self._console.print(renderable, soft_wrap=soft_wrap)
        write(capture.get())


def _plain(cell: Cell) -> str:
    return printable(cell.text if isinstance(cell, Styled) else "" if cell is None else str(cell))


def _text(spans: Sequence[Cell]) -> "Text":
    from rich.text import Text

    return Text.assemble(*((_plain(span), span.style if isinstance(span, Styled) else "") for span in spans))


def _aligned(title: str, amounts: Sequence[Cell]) -> list[str]:
    """The title and the amounts, of equal width, with their decimal points one above another."""
    parts = [_plain(amount).partition(".") for amount in amounts]
    head = max(len(units) for units, _, _ in parts)
    texts = [title, *(units.rjust(head) + point + decimals for units, point, decimals in parts)]
    width = max(map(len, texts))
    return [" " * _GAP + text.ljust(width) for text in texts]


def _drawn(bar: Bar, width: int) -> list[Styled]:
    def cells(amount: int) -> int:
        # Any amount at all shows, and a bar is full only when nothing is left.
        return width if amount >= bar.whole else min(width - 1, -(-amount * width // bar.whole))

    spent = cells(bar.spent) if bar.spent else 0
    used = cells(bar.spent + bar.reserved) if bar.reserved else spent
    is_full = bar.is_ceiling and bar.spent + bar.reserved >= bar.whole
    return [
        Styled("█" * spent, "red" if is_full else "green"),
        Styled("▒" * (used - spent), "yellow"),
        dim("░" * (width - used) if bar.is_ceiling else ""),
    ]
