"""The command line."""

import argparse
import math
import re
import sys
from pathlib import Path

from . import machine
from .experiments import EXPERIMENTS
from .goals import GOALS
from .harness import Harness
from .sizes import format_size, parse_size

BUILD = Path(__file__).resolve().parents[2] / "build-compare"


def goals_named(words: list[str]) -> list[str]:
    """The named goals, whatever the case and the separators. No name means every goal."""

    def bare(name: str) -> str:
        return re.sub("[-_]", "", name.lower())

    known = {bare(name): name for name in GOALS}
    names = re.findall(r"[^\s,;]+", " ".join(words))
    for name in names:
        if bare(name) not in known:
            raise ValueError(f"there is no goal {name!r}. The goals are: {', '.join(GOALS)}")
    return list(dict.fromkeys(known[bare(name)] for name in names)) or list(GOALS)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/compare",
        description="Builds the benchmark and its peers, runs them in turns, prints each goal with"
        " what was measured, and draws the curves.",
    )
    add = parser.add_argument
    add("goals", nargs="*", metavar="GOAL", help=f"{', '.join(GOALS)} (default: all)")
    add("--programs", type=Path, metavar="DIR", help="use the programs there, and build nothing")
    add(
        "--runs",
        type=int,
        default=Harness.runs,
        metavar="N",
        help="runs for a median (%(default)s)",
    )
    add(
        "--time",
        type=float,
        default=Harness.seconds,
        metavar="S",
        help="per size and run (%(default)s)",
    )
    add("--sizes", default="", metavar="LIST", help="only these of a goal's sizes, as in 8,64K")
    add(
        "--limit",
        type=float,
        default=Harness.limit,
        metavar="S",
        help="for any program (%(default)s)",
    )
    add("--python", default=sys.executable, metavar="PATH", help="a Python that has PyTorch")
    add("--machine", default=machine.short_name(), metavar="NAME", help="its name in the results")
    add("--save", type=Path, metavar="FILE", help=f"the results ({BUILD.name}/results.json)")
    add("--load", type=Path, nargs="+", metavar="FILE", help="report these, and measure nothing")
    add("--plots", type=Path, default=BUILD / "plots", metavar="DIR", help=f"({BUILD.name}/plots)")
    return parser


def parse_arguments() -> argparse.Namespace:
    """Adds `experiments`: the experiments that the goals need, in the order of the goals."""
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    try:
        arguments.goals = goals_named(arguments.goals)
        arguments.sizes = {parse_size(each) for each in arguments.sizes.split(",") if each.strip()}
    except ValueError as error:
        parser.error(str(error))
    needed = (target.experiment for goal in arguments.goals for target in GOALS[goal])
    arguments.experiments = list(dict.fromkeys(needed))
    sizes = {size for name in arguments.experiments for size in EXPERIMENTS[name].sizes}
    if not arguments.sizes <= sizes:
        parser.error(f"--sizes: these goals have only {', '.join(map(format_size, sorted(sizes)))}")
    if arguments.runs < 3:
        parser.error("--runs: a median takes at least 3")
    for flag, seconds in (("--time", arguments.time), ("--limit", arguments.limit)):
        if not (math.isfinite(seconds) and 0.005 <= seconds <= 86400):
            parser.error(f"{flag} takes 0.005 to 86400 seconds")
    if arguments.programs and not (arguments.programs / "gloo-rocm-bench").is_file():
        parser.error(f"--programs: there is no gloo-rocm-bench in {arguments.programs}")
    if not arguments.load and not arguments.save:
        arguments.save = BUILD / "results.json"
    return arguments
