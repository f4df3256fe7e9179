"""The commands about logins."""

import typer

app = typer.Typer(help="Logins, and the credential manager.", no_args_is_help=True, rich_markup_mode=None)
