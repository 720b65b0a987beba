"""Click's classes, with arguments explained and flags under headings.

Click is used without Typer, which would take a third of a small run to load.
"""

from collections import defaultdict
from typing import Any

import click


class Argument(click.Argument):
    def __init__(self, name: str, metavar: str, text: str, **others: Any) -> None:
        super().__init__([name], metavar=metavar, type=click.Path(readable=False), **others)
        self.panel, self._text = "Arguments", text

    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        return str(self.metavar).strip("[]."), self._text


class Option(click.Option):
    def __init__(self, spellings: list[str], panel: str, **others: Any) -> None:
        super().__init__(spellings, **others)
        self.panel = panel


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        panels = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                panels[getattr(parameter, "panel", "Options")].append(record)
        for title, records in panels.items():
            with formatter.section(title):
                formatter.write_dl(records)


class Group(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """In the order in which they are needed, and with their first sentences whole."""
        with formatter.section("Commands"):
            formatter.write_dl([(name, one.get_short_help_str(200)) for name, one in self.commands.items()])
