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
Labels = Annotated[
    list[str] | None, Option("--label", metavar="NAME", help="Every open issue with this label. Repeat to narrow.")
]
Jobs = Annotated[int, Option("-j", "--jobs", min=1, max=64, metavar="N", help="How many issues to work on at once.")]
TotalUsd = Annotated[
    float | None, Option(min=0.0001, metavar="N", help="A cap in US dollars for all the issues together.")
]
MaxSteps = Annotated[int | None, Option(min=1, metavar="N", help="Budget of model requests.")]
MaxToolCalls = Annotated[int | None, Option(min=1, metavar="N", help="Budget of tool calls.")]
MaxTokens = Annotated[int | None, Option(min=1, metavar="N", help="Budget of input and output tokens.")]
MaxMinutes = Annotated[float | None, Option(min=0.01, metavar="N", help="Budget of working time.")]
MaxUsd = Annotated[float | None, Option(min=0.0001, metavar="N", help="A cap in US dollars that is never passed.")]
