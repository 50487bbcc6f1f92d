"""What was measured, and the JSON file that keeps it."""

import json
import math
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

# Adding a field keeps the version. Removing a field or changing its meaning does not.
VERSION = 1


@dataclass
class Record:
    """One experiment on one machine. A series is a row of its table, such as one library."""

    experiment: str
    machine: str
    method: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    # For each series and size: a value per run, and the variant that was fastest.
    samples: dict[str, dict[int, list[float]]] = field(default_factory=dict)
    variants: dict[str, dict[int, str]] = field(default_factory=dict)
    # For each series, or for "" if it applies to all.
    notes: dict[str, str] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def add(self, series: str, size: int, value: float) -> None:
        self.samples.setdefault(series, {}).setdefault(size, []).append(value)

    def medians(self, series: str) -> dict[int, float]:
        runs = self.samples.get(series, {})
        return {size: statistics.median(runs[size]) for size in sorted(runs)}

    def ratios(self, series: str, base: str) -> dict[int, float]:
        above, below = self.medians(series), self.medians(base)
        return {
            size: above[size] / below[size] for size in above if above[size] and below.get(size)
        }


def merge(records: Iterable[Record]) -> list[Record]:
    """Of two records of the same experiment and machine, the later record is kept."""
    return list({(record.experiment, record.machine): record for record in records}.values())


def save(path: Path, records: list[Record]) -> None:
    # Being killed while writing must not cost the earlier results.
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(json.dumps({"version": VERSION, "records": list(map(asdict, records))}) + "\n")
    draft.replace(path)


def load(path: Path) -> list[Record]:
    """Raises ValueError, which names the file and the cause."""
    try:
        document = json.loads(path.read_text())
        if document["version"] != VERSION:
            raise ValueError(f"its version is {document['version']}, not {VERSION}")
        return [_record_from(fields) for fields in document["records"]]
    except KeyError as error:
        raise ValueError(f"cannot load {path}: it lacks the field {error}") from error
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def _record_from(fields: dict[str, Any]) -> Record:
    record = Record(str(fields["experiment"]), str(fields["machine"]), str(fields["method"]))
    for name in ("versions", "notes", "unavailable", "failed"):
        setattr(record, name, {key: str(text) for key, text in fields[name].items()})
    for series, sizes in fields["variants"].items():
        record.variants[series] = {int(size): str(name) for size, name in sizes.items()}
    for series, sizes in fields["samples"].items():
        for size, values in sizes.items():
            for value in values:
                if not math.isfinite(value) or value < 0:
                    raise ValueError(f"{series} has the value {value} in {record.experiment}")
                record.add(series, int(size), value)
    return record
