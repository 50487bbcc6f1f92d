"""What an experiment runs with: its settings, its programs and the record that it fills."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .processes import Command, RunError, UnavailableError, run
from .results import Record
from .sizes import Sizes
from .torch_job import TorchJob

BENCH = "gloo-rocm-bench"


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Harness:
    programs: Path
    sizes: Sizes
    record: Record
    runs: int = 5
    seconds: float = 0.2
    limit: float = 120
    torch: TorchJob = field(default_factory=lambda: TorchJob(sys.executable, Harness.limit))

    def program(self, name: str) -> Path:
        path = self.programs / name
        if not path.is_file():
            raise UnavailableError(f"{name} was not built")
        return path

    def benchmark(self, command: Command) -> Any:
        """Runs gloo-rocm-bench or a peer. A wrong result makes the program fail."""
        return self.read_report(run([*command, "--json"], self.limit))

    def read_report(self, output: str) -> Any:
        try:
            report = json.loads(output)
        except ValueError as error:
            raise RunError(f"a benchmark printed no JSON, but: {output[:200]}") from error
        if not report["library"]["name"].startswith("bare"):
            self.record.versions[report["library"]["name"]] = report["library"]["version"]
        return report

    @contextmanager
    def attempt(self, *series: str) -> Iterator[None]:
        """If the body cannot measure the series, the record says why and the work goes on.

        Without a series, the reason applies to the whole experiment.
        """
        try:
            yield
        except (UnavailableError, RunError) as error:
            reasons = self.record.failed if isinstance(error, RunError) else self.record.unavailable
            for name in series or ("",):
                reasons[name] = str(error)
                self.record.samples.pop(name, None)
            log(f"  no result{' for ' if series else ''}{', '.join(series)}: {error}")
