"""Times every tool and command through the installed coder, as the repository and the history grow.

A tool's time is from the model's reply to its next request. The parts `tasks` and `steps` use the small repository.
"""

import argparse
import os
import statistics
from typing import NamedTuple

from benchmarks.cache import install_coder, progress, scratch_folder
from benchmarks.instant_model import InstantModel
from benchmarks.processes import adopt_orphans
from benchmarks.scale.stored import multiply_tasks
from benchmarks.scale.tour import Tour
from benchmarks.scale.trees import tree


class Part(NamedTuple):
    heading: str
    tree: str
    steps: int = 52
    stored_tasks: int = 0


PARTS = {
    "small": Part("100 files", "small"),
    "django": Part("Django", "django"),
    "tenfold": Part("10 x Django", "tenfold"),
    "tasks": Part("1,000 tasks", "small", stored_tasks=1000),
    "steps": Part("500 steps", "small", steps=500),
}


def show(tours: dict[str, Tour], rounds: int) -> None:
    print(f"Medians of {rounds}, in ms, on {os.cpu_count()} cores, with a load of {os.getloadavg()[1]:.1f}")
    print(" " * 26 + "".join(f"{heading:>13}" for heading in tours))
    for label in next(iter(tours.values())).seconds:
        medians = (statistics.median(tour.seconds[label]) for tour in tours.values())
        print(f"{label:<26}" + "".join(f"{median * 1000:13,.0f}" for median in medians))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N", help="default: 3")
    given = parser.parse_args()
    adopt_orphans()
    with scratch_folder() as scratch:
        install_coder()
        model, tours = InstantModel(), {}
        for name in dict.fromkeys(given.parts):
            part = PARTS[name]
            progress(f"Preparing {part.heading}")
            tour = tours[part.heading] = Tour(tree(part.tree), scratch / name, model, part.steps)
            if part.stored_tasks:
                tour.go()
                tour.seconds.clear()
                multiply_tasks(tour.home, part.stored_tasks)
        for number in range(1, given.rounds + 1):
            for heading, tour in tours.items():
                progress(f"Round {number} of {given.rounds}: {heading}")
                tour.go()
    show(tours, given.rounds)


if __name__ == "__main__":
    main()
