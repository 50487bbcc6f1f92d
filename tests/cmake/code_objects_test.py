"""Reads the AMD machine code back from the built library. It needs no GPU."""

import os
import re
import struct
import tempfile
import unittest
from pathlib import Path

from commands import run

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"


def code_objects(library):
    """Yields (target, ELF image) for each GPU entry of each offload bundle in a file."""
    data = Path(library).read_bytes()
    for magic in re.finditer(BUNDLE_MAGIC, data):
        (entries,) = struct.unpack_from("<Q", data, magic.end())
        at = magic.end() + 8
        for _ in range(entries):
            offset, size, length = struct.unpack_from("<QQQ", data, at)
            name = data[at + 24 : at + 24 + length].decode()
            at += 24 + length
            if not name.startswith("host-"):
                yield name.partition("--")[2], data[magic.start() + offset :][:size]


def descriptors(path, image):
    """Yields (kernel, its 64-byte descriptor), the record from which the GPU starts a kernel."""
    tables = run(os.environ["READELF"], "--sections", "--dyn-syms", path)
    address, offset = re.search(r"\.rodata +PROGBITS +(\w+) (\w+)", tables).groups()
    for value, kernel in re.findall(r"^ *\d+: (\w+) .* (\S+)\.kd$", tables, re.MULTILINE):
        yield kernel, image[int(value, 16) - int(address, 16) + int(offset, 16) :][:64]


def faults_of(code, descriptor, metadata):
    (scratch_bytes,) = struct.unpack_from("<I", descriptor, 4)
    (compute_pgm_rsrc1,) = struct.unpack_from("<I", descriptor, 48)
    denormal_modes = compute_pgm_rsrc1 >> 16 & 0b1111  # Two bits for float, two for the others.
    checks = {
        "no 16-byte load": not re.search(r"global_load_(dwordx4|b128)", code),
        "no 16-byte store": not re.search(r"global_store_(dwordx4|b128)", code),
        "scratch": scratch_bytes != 0,
        "spills": re.search(r"gpr_spill_count: +[1-9]", metadata),
        "flushes subnormals": denormal_modes != 0b1111,
    }
    return {fault for fault, found in checks.items() if found}


def inspect(library):
    """Maps each (target, kernel) to its faults."""
    faults = {}
    for target, image in code_objects(library):
        if target == "amdgcnspirv":  # No machine code until it runs.
            continue
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(image)
            listing = run(os.environ["OBJDUMP"], "--disassemble", file.name)
            code = dict(re.findall(r"^\w+ <(\S+)>:\n((?:.+\n)+)", listing, re.MULTILINE))
            notes = run(os.environ["READELF"], "--notes", file.name).split("\n  - ")
            for kernel, descriptor in descriptors(file.name, image):
                (metadata,) = (note for note in notes if f" {kernel}.kd\n" in note)
                faults[target, kernel] = faults_of(code[kernel], descriptor, metadata)
    return faults


def canonical(target):
    """A target whose features are in the order in which clang writes them."""
    processor, *features = target.split(":")
    return ":".join([processor, *sorted(features)])


TARGETS = sorted(map(canonical, os.environ["TARGETS"].split(",")))


class CodeObjects(unittest.TestCase):
    def test_library_holds_exactly_the_configured_targets(self):
        self.assertCountEqual((name for name, _ in code_objects(os.environ["LIBRARY"])), TARGETS)

    def test_no_kernel_has_a_fault(self):
        faults = inspect(os.environ["LIBRARY"])
        self.assertEqual({target for target, _ in faults}, set(TARGETS) - {"amdgcnspirv"})
        report = [f"{kernel}: {sorted(found)}" for kernel, found in faults.items() if found]
        self.assertEqual(len(report), 0, "\n".join(["kernels with faults", *report]))

    def test_faults_of_bad_kernels_are_found(self):
        expected = {
            "narrow_loads": {"no 16-byte load"},
            "narrow_stores": {"no 16-byte store"},
            "uses_scratch": {"scratch"},
            "spills": {"no 16-byte load", "no 16-byte store", "scratch", "spills"},
        }
        faults = inspect(os.environ["BAD_LIBRARY"])
        for target in set(TARGETS) - {"amdgcnspirv"}:
            for kernel, found in expected.items():
                with self.subTest(target=target, kernel=kernel):
                    self.assertEqual(faults[target, kernel], found | {"flushes subnormals"})


if __name__ == "__main__":
    unittest.main()
