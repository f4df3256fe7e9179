"""The command line."""

from collections.abc import Callable

import typer

from coder.cli import auth, evals, gc, history, insight, machine, policy, tasks, transfer, work

app = typer.Typer(
    name="coder",
    help="Fixes issues in a Docker sandbox. Your repository changes only when you approve a diff.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

command: Callable[..., None]
for command in (work.fix, work.resume, work.review, tasks.diff, tasks.approve, tasks.discard, history.log):
    app.command()(command)
app.command()(history.rewind)
app.command()(history.replay)
for name, command in (insight.COMMANDS | transfer.COMMANDS).items():
    app.command(name)(command)
app.command("list")(tasks.list_tasks)
app.command(context_settings={"allow_interspersed_args": False})(machine.run)
for command in (policy.init, policy.trust, machine.doctor, machine.demo, gc.gc):
    app.command()(command)

policy_app = typer.Typer(help="Inspect the project's policy.", no_args_is_help=True, rich_markup_mode=None)
for command in (policy.show, policy.schema, policy.check):
    policy_app.command()(command)
app.add_typer(auth.app, name="auth")
app.add_typer(evals.app, name="eval")
app.add_typer(policy_app, name="policy")
