"""Builds, measures and reports."""

import argparse
import platform
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from . import machine, plot, report, results
from .arguments import BUILD, parse_arguments
from .experiments import EXPERIMENTS
from .harness import Harness, log
from .results import Record
from .torch_job import TorchJob


def build() -> Path:
    script = Path(__file__).with_name("build.sh")
    if subprocess.run([script, BUILD], stdout=sys.stderr, check=False).returncode != 0:
        sys.exit("scripts/compare: the build failed")
    return BUILD


def measure(arguments: argparse.Namespace, records: list[Record]) -> None:
    """Saves after each experiment, so that an interruption loses only one experiment."""
    programs = (arguments.programs or build()).resolve()
    system = {"CPU": machine.processor(), "Linux": platform.release()}
    with TorchJob(arguments.python, arguments.limit) as torch:
        for name in arguments.experiments:
            experiment = EXPERIMENTS[name]
            record = Record(name, arguments.machine, versions=dict(system))
            sizes = tuple(
                s for s in experiment.sizes if s in arguments.sizes or not arguments.sizes
            )
            harness = Harness(
                programs, sizes, record, arguments.runs, arguments.time, arguments.limit, torch
            )
            log(experiment.title)
            start = time.monotonic()
            if sizes:
                with harness.attempt():
                    experiment.measure(harness)
            log(f"  took {time.monotonic() - start:.1f} s")
            records.append(record)
            results.save(arguments.save, records)


def present(arguments: argparse.Namespace, records: list[Record]) -> None:
    shown = [each for name in arguments.experiments for each in records if each.experiment == name]
    for record in shown:
        if record.samples:
            print(report.table(EXPERIMENTS[record.experiment], record, report.quotients_of(record)))
    print(report.summary(arguments.goals, records), end="", flush=True)
    for record in filter(plot.has_curves, shown):
        name = re.sub(r"\W+", "-", f"{record.experiment} on {record.machine}".lower())
        arguments.plots.mkdir(parents=True, exist_ok=True)
        (arguments.plots / f"{name}.svg").write_text(plot.draw(record), encoding="utf-8")


def main() -> int:
    arguments = parse_arguments()
    records: list[Record] = []
    is_interrupted = False
    if arguments.load:
        try:
            records = results.merge(each for path in arguments.load for each in results.load(path))
        except ValueError as error:
            log(f"scripts/compare: {error}")
            return 2
        if arguments.save:
            results.save(arguments.save, records)
    else:
        # The children have sessions of their own, so only this process can end them.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        try:
            measure(arguments, records)
        except KeyboardInterrupt:
            is_interrupted = True
    present(arguments, records)
    return int(is_interrupted or any(record.failed for record in records))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"scripts/compare: {error}")
