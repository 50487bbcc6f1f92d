"""Records and verdicts as Markdown."""

import statistics
from collections.abc import Iterable

from .experiments import EXPERIMENTS, Experiment
from .goals import GOALS, Target
from .queued import QUEUEING
from .results import Record
from .sizes import format_size
from .verdicts import bounds, judge


def _number(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def _markdown(heads: list[str], rows: list[list[str]], rule: str) -> str:
    lines = [heads, ["---", *[rule] * (len(heads) - 1)], *rows]
    return "".join(f"| {' | '.join(c.replace('|', '/') for c in line)} |\n" for line in lines)


def quotients_of(record: Record) -> list[tuple[str, str]]:
    """The ratios that goals bound, and the other series over the same base as the first ratio."""
    pairs = [
        (series, target.base)
        for targets in GOALS.values()
        for target in targets
        if target.experiment == record.experiment and target.base
        for series in target.series
    ]
    # The host's time to queue a call is not comparable with the time of a whole call.
    left_out = {QUEUEING, *(name for pair in pairs for name in pair)}
    if pairs:
        pairs += [(series, pairs[0][1]) for series in record.samples if series not in left_out]
    return [pair for pair in dict.fromkeys(pairs) if record.ratios(*pair)]


def table(experiment: Experiment, record: Record, quotients: list[tuple[str, str]]) -> str:
    sizes = sorted({size for each in record.samples.values() for size in each})
    summary = ["Least", "Geometric mean"] if quotients and len(sizes) > 1 else []

    def row(name: str, values: dict[int, float], *more: str) -> list[str]:
        cells = (_number(values[size]) if size in values else "" for size in sizes)
        return [name, *cells, *more[: len(summary)]]

    rows = [row(series, record.medians(series), "", "") for series in record.samples]
    for series, base in quotients:
        ratios = record.ratios(series, base)
        least, mean = min(ratios.values()), statistics.geometric_mean(ratios.values())
        rows.append(row(f"{series} / {base}", ratios, _number(least), _number(mean)))
    columns = map(format_size, sizes) if len(experiment.sizes) > 1 else [""]
    facts = [record.machine, record.method, *(": ".join(each) for each in record.versions.items())]
    notes = "".join(f"- {series} {note}.\n" for series, note in record.notes.items())
    parts = [
        f"### {experiment.title}\n",
        f"{'; '.join(facts)}.\n",
        _markdown([experiment.unit, *columns, *summary], rows, "---:"),
        notes,
    ]
    return "\n".join(filter(None, parts))


def _subject(target: Target) -> str:
    what = target.label or f"{target.series[0]} / {target.base}"
    where = f" at {' and '.join(map(format_size, target.sizes))}" if target.sizes else ""
    return f"{EXPERIMENTS[target.experiment].title}: {what}{where}"


def summary(goals: Iterable[str], records: list[Record]) -> str:
    """A line for each target and machine that measured it, or else why no machine did."""
    rows = []
    for goal in goals:
        for target in GOALS[goal]:
            wanted = ", ".join(f"{name} {bound:g}" for name, bound in bounds(target).items())
            found = [
                (record.machine, judge(target, record))
                for record in records
                if record.experiment == target.experiment
            ]
            tried = [each for each in found if not each[1].outcome.startswith("not measured")]
            start = [f"`{goal}`", _subject(target), wanted]
            for machine, verdict in tried or found:
                figures = ", ".join(map(_number, verdict.figures))
                rows.append([*start, figures, machine, verdict.outcome])
            if not found:
                rows.append([*start, "", "", "not measured: it was not run"])
    heads = ["Goal", "Figure", "Wanted", "Measured", "Machine", "Verdict"]
    return "### Goals\n\n" + _markdown(heads, rows, "---")
