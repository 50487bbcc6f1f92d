"""Runs libraries in turns, each in the variant that is fastest for the size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .lab import Lab, tell
from .processes import RunError
from .sizes import MIB, Sizes

OURS = "gloo_rocm"


@dataclass(frozen=True)
class Effort:
    """A timed run, or a short audition that only has to rank the variants."""

    seconds: float
    is_audition: bool = False


# Gives the microseconds per call for each size.
Variant = Callable[[Sizes, Effort], list[float]]
Variants = Mapping[str, Variant]
Rankings = dict[int, list[str]]


def take_turns(lab: Lab, libraries: Mapping[str, Variants]) -> None:
    lab.record.method = f"median of {lab.runs} runs of {lab.seconds:g} s"
    rankings: dict[str, Rankings] = {}
    for name, variants in libraries.items():
        with lab.attempt(name):
            rankings[name] = _rank(lab, variants)
    for _ in range(lab.runs):
        for name, ranking in rankings.items():
            if name not in lab.record.failed | lab.record.unavailable:
                with lab.attempt(name):
                    _run_fastest(lab, name, libraries[name], ranking)


def _rank(lab: Lab, variants: Variants) -> Rankings:
    if len(variants) == 1:
        return {size: list(variants) for size in lab.sizes}
    times: dict[int, dict[str, float]] = {size: {} for size in lab.sizes}
    # Some of Gloo's deadlock on large buffers, which must not cost them the small ones.
    small = tuple(size for size in lab.sizes if size <= MIB)
    for sizes in filter(None, [small, *((size,) for size in lab.sizes if size > MIB)]):
        for name, variant in variants.items():
            try:
                results = variant(sizes, Effort(lab.seconds / 4, is_audition=True))
            except RunError as error:
                tell(f"  passing over {name}: {str(error).splitlines()[-1]}")
                failure = error
                continue
            for size, time in zip(sizes, results, strict=True):
                times[size][name] = time
        if not times[sizes[0]]:
            raise failure
    return {size: sorted(each, key=each.__getitem__) for size, each in times.items()}


def _run_fastest(lab: Lab, series: str, variants: Variants, rankings: Rankings) -> None:
    """Sizes that have the same variant share a launch. One that fails gives way to the next."""
    left = list(lab.sizes)
    while left:
        name = rankings[left[0]][0]
        sizes = tuple(size for size in left if rankings[size][0] == name)
        try:
            times = variants[name](sizes, Effort(lab.seconds))
        except RunError as error:
            for size in sizes:
                del rankings[size][0]
            if not all(rankings.values()):
                raise
            tell(f"  passing over {name}: {str(error).splitlines()[-1]}")
            continue
        for size, time in zip(sizes, times, strict=True):
            left.remove(size)
            lab.record.add(series, size, time)
            if len(variants) > 1:
                lab.record.variants.setdefault(series, {})[size] = name
