"""Runs coder, and kills it with SIGKILL just before or just after its Nth write to the journal."""

import os
import signal
import sys

from coder.__main__ import main
from coder.journal.store import Journal

moment = int(sys.argv.pop(1))  # even is before a write, odd is after it
append = Journal.append


def tick():
    global moment
    if (moment := moment - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)


def append_or_die(*arguments):
    tick()
    append(*arguments)
    tick()


Journal.append = append_or_die
main()
