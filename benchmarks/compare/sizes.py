"""Sizes in bytes, as people read and type them."""

import re

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

Sizes = tuple[int, ...]


def format_size(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*)\s*(?:([kmg])i?)?b?", text.strip().lower())
    if not match:
        raise ValueError(f"{text.strip()!r} is not a size, such as 8 or 64K")
    return int(match[1]) * {None: 1, "k": KIB, "m": MIB, "g": GIB}[match[2]]
