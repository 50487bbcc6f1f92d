"""Interleaves the runs of several libraries, each in the variant that is fastest for the size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .harness import Harness, log
from .processes import RunError
from .sizes import MIB, Sizes

OURS = "gloo_rocm"


@dataclass(frozen=True)
class RunLength:
    """A timed run, or a short trial that only has to rank the variants."""

    seconds: float
    is_trial: bool = False


# Gives the microseconds per call for each size.
Variant = Callable[[Sizes, RunLength], list[float]]
Variants = Mapping[str, Variant]
Rankings = dict[int, list[str]]


def run_interleaved(harness: Harness, libraries: Mapping[str, Variants]) -> None:
    harness.record.method = f"median of {harness.runs} runs of {harness.seconds:g} s"
    rankings: dict[str, Rankings] = {}
    for name, variants in libraries.items():
        with harness.attempt(name):
            rankings[name] = _rank(harness, variants)
    for _ in range(harness.runs):
        for name, ranking in rankings.items():
            if name not in harness.record.failed | harness.record.unavailable:
                with harness.attempt(name):
                    _run_fastest(harness, name, libraries[name], ranking)


def _rank(harness: Harness, variants: Variants) -> Rankings:
    if len(variants) == 1:
        return {size: list(variants) for size in harness.sizes}
    times: dict[int, dict[str, float]] = {size: {} for size in harness.sizes}
    # Some of Gloo's variants deadlock on large buffers, and must still be ranked on small buffers.
    small = tuple(size for size in harness.sizes if size <= MIB)
    for sizes in filter(None, [small, *((size,) for size in harness.sizes if size > MIB)]):
        for name, variant in variants.items():
            try:
                results = variant(sizes, RunLength(harness.seconds / 4, is_trial=True))
            except RunError as error:
                log(f"  passing over {name}: {str(error).splitlines()[-1]}")
                failure = error
                continue
            for size, time in zip(sizes, results, strict=True):
                times[size][name] = time
        if not times[sizes[0]]:
            raise failure
    return {size: sorted(each, key=each.__getitem__) for size, each in times.items()}


def _run_fastest(harness: Harness, series: str, variants: Variants, rankings: Rankings) -> None:
    """Sizes that have the same variant share a launch. A failing variant yields to the next."""
    left = list(harness.sizes)
    while left:
        name = rankings[left[0]][0]
        sizes = tuple(size for size in left if rankings[size][0] == name)
        try:
            times = variants[name](sizes, RunLength(harness.seconds))
        except RunError as error:
            for size in sizes:
                del rankings[size][0]
            if not all(rankings.values()):
                raise
            log(f"  passing over {name}: {str(error).splitlines()[-1]}")
            continue
        for size, time in zip(sizes, times, strict=True):
            left.remove(size)
            harness.record.add(series, size, time)
            if len(variants) > 1:
                harness.record.variants.setdefault(series, {})[size] = name
