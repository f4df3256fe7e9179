"""A process for tests to kill. It prints a line when it has reached the moment that its arguments name."""

import pickle
import signal
import sys

from tests.sandbox.kit import Lab


def announce(*_):
    print("now", flush=True)


def stall():
    announce()
    yield signal.pause()


def main():
    moment, name, environment, options = pickle.load(sys.stdin.buffer)
    lab = Lab(name)
    if moment == "command":
        lab.start(environment, **options).run("echo started; sleep 600", 600, announce)
    elif moment == "launch":
        lab.start(environment, stall())
    else:
        lab.build(progress=lambda line: line.strip() == "started" and list(stall()), **options)


if __name__ == "__main__":
    main()
