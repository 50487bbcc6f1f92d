"""Whether a record meets a target."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from .experiments import EXPERIMENTS
from .goals import Target
from .results import Record

SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "least": min,
    "mean": statistics.geometric_mean,
    "most": max,
}


@dataclass(frozen=True)
class Verdict:
    """The figures are those that the target bounds, and are absent if nothing was measured."""

    outcome: str
    figures: tuple[float, ...] = ()


def bounds(target: Target) -> dict[str, float]:
    every = {"least": target.least, "mean": target.mean, "most": target.most}
    return {name: bound for name, bound in every.items() if bound is not None}


def judge(target: Target, record: Record) -> Verdict:
    involved = ("", *target.series, target.base)
    for reasons, outcome in ((record.failed, "failed"), (record.unavailable, "not measured")):
        for series, reason in reasons.items():
            if series in involved:
                last_line = reason.rpartition("\n")[2]
                return Verdict(f"{outcome}: {last_line}")

    sizes = target.sizes or EXPERIMENTS[target.experiment].sizes
    values: list[float] = []
    for series in target.series:
        found = record.ratios(series, target.base) if target.base else record.medians(series)
        values += [found[size] for size in sizes if size in found]
    if not values:
        return Verdict("not measured: its sizes were left out")

    wanted = bounds(target)
    figures = {name: SUMMARIES[name](values) for name in wanted}
    if len(values) < len(sizes) * len(target.series):
        return Verdict("incomplete", tuple(figures.values()))
    is_met = all(
        figures[name] <= bound if name == "most" else figures[name] >= bound
        for name, bound in wanted.items()
    )
    return Verdict("met" if is_met else "missed", tuple(figures.values()))
