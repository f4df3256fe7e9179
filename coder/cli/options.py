"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

TaskName = Annotated[
    str | None, Argument(metavar="[TASK]", help="A task's id or issue key. Default: this repository's latest.")
]
PolicyFile = Annotated[
    Path | None, Option("--policy", metavar="FILE", help="Use this file as the project policy, and trust it.")
]
IncludeUncommitted = Annotated[
    bool, Option("--include-uncommitted", help="Start from your working tree, not from HEAD.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
Unattended = Annotated[
    bool, Option("--draft", help="Run unattended up to a proposal: allow draft writes, refuse whatever else would ask.")
]
PullRequest = Annotated[bool, Option("--pr", help="On approval, also push and open a draft pull request.")]
TrustSetup = Annotated[
    str | None, Option(metavar="D", help="Consent to a pull request's own set-up, by the digest that was shown.")
]
MaxSteps = Annotated[int | None, Option(min=1, metavar="N", help="Budget of model requests.")]
MaxToolCalls = Annotated[int | None, Option(min=1, metavar="N", help="Budget of tool calls.")]
MaxTokens = Annotated[int | None, Option(min=1, metavar="N", help="Budget of input and output tokens.")]
MaxMinutes = Annotated[float | None, Option(min=0.01, metavar="N", help="Budget of working time.")]
MaxUsd = Annotated[float | None, Option(min=0.0001, metavar="N", help="A cap in US dollars that is never passed.")]
