"""Compares a library's binary interface with the baseline of its soname, or renews the baseline.

A program that was linked against the baseline must still run. So symbols, types and enumerators may
be added, and a struct that carries its size may gain fields at its end. Anything else is refused,
and needs a new GLOO_ROCM_SOVERSION in cmake/Version.cmake. While no release has had the soname yet,
delete its baseline instead. Either way, then run:

    cmake --build build-release --target renew_abi
"""

import argparse
import re
import sys
from pathlib import Path

from interface import LIBRARY, read_interface, soname_of

SEPARATOR = " | "


def load(path):
    rows = [line.split(SEPARATOR) for line in path.read_text().splitlines()]
    return {(owner, item): value for owner, item, value in rows}


def save(path, interface):
    # The sort is stable, so a type's items stay in the order of their declaration.
    keys = sorted(interface, key=lambda key: key if key[0] == LIBRARY else key[:1])
    path.write_text("".join(SEPARATOR.join((*key, interface[key])) + "\n" for key in keys))


def incompatibilities(old, new):
    """Yields what would break a program that was built for the interface `old`."""
    sized = {owner for owner, item in old if item == "field struct_size"}
    for (owner, item), value in old.items():
        now = new.get((owner, item))
        if now is None:
            yield f"{owner}: {item} is gone"
        elif now != value and not (owner in sized and item == "size" and int(now) > int(value)):
            yield f"{owner}: {item} was {value}, and is now {now}"
    for (owner, item), value in new.items():
        old_size = old.get((owner, "size"))
        if old_size is None or (owner, item) in old or item.startswith("enumerator"):
            continue
        if owner not in sized or not item.startswith("field"):
            yield f"{owner}: {item} is new, in a type that programs lay out"
        elif int(value.split()[0]) < int(old_size):
            yield (
                f"{owner}: {item} lies within the previous {old_size} bytes, where an older "
                "program has padding or another field. Declare it last, with alignas(8)"
            )


def misuses(interface):
    """Yields where a struct that carries its size is copied by code that assumes another size."""
    for struct in (owner for owner, item in interface if item == "field struct_size"):
        by_value = re.escape(struct) + r"(?![\w:]| const[&*])"
        for (owner, item), value in interface.items():
            if re.search(by_value, f"{item} {value}"):
                yield f"{owner}: {item} must take {struct}, which may grow, by const reference"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("library", type=Path)
    parser.add_argument("--renew", action="store_true", help="also write the baseline")
    parser.add_argument("--baselines", type=Path, default=Path(__file__).parent)
    parser.add_argument("--compiler", default="g++", help="a GCC, for the probe")
    parser.add_argument("--headers", type=Path, help="the directory of the public headers")
    parser.add_argument("--include", action="append", default=[], help="for the probe")
    parser.add_argument("--roots", default="", help="pattern of types to check even if unreached")
    parser.add_argument("--without", help="pattern of headers and symbols that this build lacks")
    return parser.parse_args()


def main():
    arguments = parse_arguments()

    def is_left_out(name):
        return arguments.without and re.search(arguments.without, name)

    # The headers that export something include the other headers that matter.
    headers = sorted(arguments.headers.rglob("*.h")) if arguments.headers else []
    headers = [
        each for each in headers if "_API " in each.read_text() and not is_left_out(each.name)
    ]
    current = read_interface(
        arguments.library, arguments.compiler, headers, arguments.include, arguments.roots
    )

    if faults := list(misuses(current)):
        sys.exit("\n".join(faults))

    soname = soname_of(arguments.library)
    path = arguments.baselines / f"{soname}.txt"
    if path.exists():
        baseline = load(path)
        current = {key: value for key, value in baseline.items() if is_left_out(key[1])} | current
        if faults := list(incompatibilities(baseline, current)):
            sys.exit("\n  ".join([f"The ABI of {soname} has changed:", *faults]) + f"\n\n{__doc__}")
    elif not arguments.renew:
        sys.exit(f"{soname} has no baseline.\n\n{__doc__}")

    if arguments.renew:
        for previous in arguments.baselines.glob(soname.partition(".so")[0] + ".so*.txt"):
            previous.unlink()
        save(path, current)
    print(f"{soname}: {len(current)} items are compatible with {path.name}")


if __name__ == "__main__":
    main()
