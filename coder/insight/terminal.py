"""The figures in a terminal."""

from rich.table import Column, Table

from coder.insight import wording
from coder.insight.stats import Figures
from coder.ui.console import output


def show_stats(title: str, figures: Figures) -> None:
    output.print(title, style="bold")
    output.print("   ".join(f"{name}: {value}" for name, value in wording.totals(figures).items()))
    for caveat in wording.caveats(figures):
        output.print(caveat, style="yellow")
    for (name, *headings), rows in wording.tables(figures):
        numbers = (Column(heading, justify="right", overflow="fold") for heading in headings)
        table = Table(Column(name, overflow="fold"), *numbers, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*row)
        output.print()
        output.print(table, soft_wrap=False)
    output.print("", *wording.waste(figures), sep="\n")
