"""Reads a shared library's binary interface: its exported symbols, and its public types' layout.

The symbols come from the library. The layout comes from the debug information of a probe: a source
file that only includes the public headers, compiled by GCC with fixed flags. So neither depends on
how the library was optimised.

An interface is a dictionary from (owner, item) to a description, such as
("gloo_rocm::CallOptions", "field tag"): "40 long unsigned int". The owner is a type, or LIBRARY.
"""

import dataclasses
import re
import subprocess
import tempfile
from pathlib import Path

LIBRARY = "library"
STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>"
TYPE_TAGS = {"class_type", "structure_type", "union_type", "enumeration_type"}
TYPE_SUFFIXES = {
    "const_type": " const",
    "volatile_type": " volatile",
    "pointer_type": "*",
    "reference_type": "&",
    "rvalue_reference_type": "&&",
    "typedef": "",
}


def output_of(*command, stdin=None):
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def soname_of(library):
    return re.search(r"SONAME +(\S+)", output_of("objdump", "--private-headers", library))[1]


def normalise(name):
    """Shortens a name, and removes what differs between releases of the tools and between MPIs."""
    name = re.sub(r"> (?=>)", ">", name).replace(STRING, "std::string")
    return re.sub(r"(?<=from_mpi\()[^,]+", "MPI_Comm", name)


def exported_symbols(library):
    """Maps each mangled name that programs may depend on to its readable name."""
    mangled = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    readable = output_of("c++filt", stdin=mangled)
    symbols = dict(zip(mangled.split(), map(normalise, readable.splitlines()), strict=True))

    # A program has its own vtable and type information for a class that is all inline. The library
    # has them only if the optimiser has left a use.
    def is_of_inline_class(name):
        owner = re.fullmatch(r"(?:vtable|typeinfo|typeinfo name) for (.*)", name)
        return owner and not any(other.startswith(owner[1] + "::~") for other in symbols.values())

    return {symbol: name for symbol, name in symbols.items() if not is_of_inline_class(name)}


@dataclasses.dataclass(eq=False)
class Entry:
    """One entry of DWARF debug information. Tags and attributes lack their DW_ prefixes."""

    tag: str
    parent: "Entry | None"
    attributes: dict[str, str] = dataclasses.field(default_factory=dict)
    children: list["Entry"] = dataclasses.field(default_factory=list)


class DebugInformation:
    def __init__(self, object_file):
        self.entries = {}
        scopes = []
        header = re.compile(r" <(\d+)><(\w+)>: Abbrev Number: \d+ \(DW_TAG_(\w+)\)")
        attribute = re.compile(r" +<\w+> +DW_AT_(\w+) *: (?:\(indirect [^)]*\): )?(.*)")
        for line in output_of("readelf", "--debug-dump=info", object_file).splitlines():
            if match := attribute.match(line):
                scopes[-1].attributes[match[1]] = match[2].strip()
            elif match := header.match(line):
                del scopes[int(match[1]) :]
                entry = Entry(match[3], scopes[-1] if scopes else None)
                if scopes:
                    scopes[-1].children.append(entry)
                scopes.append(entry)
                self.entries[f"<0x{match[2]}>"] = entry

    def name_of(self, entry):
        name = entry.attributes.get("name", "(unnamed)")
        is_global = entry.parent.tag == "compile_unit"
        return normalise(name if is_global else f"{self.name_of(entry.parent)}::{name}")

    def type_of(self, entry):
        """The type of a field or parameter, or a function's result, with typedefs resolved."""
        target = self.entries.get(entry.attributes.get("type"))
        if target is None:
            return "void"
        if target.tag in TYPE_SUFFIXES:
            return self.type_of(target) + TYPE_SUFFIXES[target.tag]
        if target.tag == "subroutine_type":
            return self.type_of(target) + self.parameters_of(target)
        if target.tag == "array_type":
            bounds = [child.attributes.get("upper_bound", "") for child in target.children]
            return self.type_of(target) + "".join(f"[0..{bound}]" for bound in bounds)
        return self.name_of(target)

    def parameters_of(self, function):
        parameters = [child for child in function.children if child.tag == "formal_parameter"]
        written = [each for each in parameters if "artificial" not in each.attributes]
        return f"({', '.join(map(self.type_of, written))})"

    def layout_of(self, definition):
        """Maps the items of a class or an enumeration to their descriptions."""
        items = {"size": definition.attributes["byte_size"]}
        for child in definition.children:
            known = child.attributes
            offset = known.get("data_member_location", known.get("data_bit_offset"))
            if child.tag == "enumerator":
                items[f"enumerator {known['name']}"] = known["const_value"]
            elif child.tag == "inheritance":
                items[f"base {self.type_of(child)}"] = offset
            elif "artificial" in known:
                continue
            elif child.tag == "member" and offset is not None:
                items[f"field {known.get('name')}"] = f"{offset} {self.type_of(child)}"
            elif child.tag == "subprogram" and "virtuality" in known:
                # GCC gives no slot for a destructor. If that moves, so does another function.
                slot = re.search(r"DW_OP_constu: (\d+)", known.get("vtable_elem_location", ""))
                signature = known["name"] + self.parameters_of(child)
                items[f"virtual {signature}"] = f"{slot[1]} {self.type_of(child)}" if slot else "-"
        return items


def probe_source(headers, names):
    """Makes GCC describe the exported functions, and the instances of templates that they take."""
    lines = [f'#include "{header}"' for header in headers]
    instances = {each for name in names for each in re.findall(r"gloo\w*::\w+<[^<>]*>", name)}
    lines += [f"static_assert(sizeof({instance}) > 0);" for instance in instances]
    # Here, the names of namespaces and free functions are in lower case, and those of classes not.
    functions = {match[0] for name in names if (match := re.match(r"[a-z_0-9:]+(?=[(\[])", name))}
    lines += ["namespace probe {", *(f"using {function};" for function in functions), "}"]
    return "\n".join(lines)


def compile_probe(compiler, source, include_directories):
    with tempfile.TemporaryDirectory() as directory:
        probe = Path(directory, "probe.o")
        flags = ["-gdwarf-4", "-fno-eliminate-unused-debug-types", "-femit-class-debug-always"]
        flags += [f"-I{each}" for each in include_directories]
        output_of(compiler, "-std=c++20", *flags, "-xc++", "-c", "-", "-o", probe, stdin=source)
        return DebugInformation(probe)


def read_interface(library, compiler, headers, include_directories, roots):
    """Has the types that match the pattern `roots`, and those that a symbol or a type mentions."""
    symbols = exported_symbols(library)
    interface = {(LIBRARY, f"symbol {name}"): "-" for name in symbols.values()}
    if not headers:
        return interface

    source = probe_source(headers, symbols.values())
    debug = compile_probe(compiler, source, include_directories)
    unvisited = {}
    for entry in debug.entries.values():
        known = entry.attributes
        if known.get("linkage_name") in symbols:
            # The result is no part of a function's mangled name.
            interface[LIBRARY, f"symbol {symbols[known['linkage_name']]}"] = debug.type_of(entry)
        elif entry.tag in TYPE_TAGS and "byte_size" in known and "name" in known:
            if (name := debug.name_of(entry)).startswith("gloo"):
                unvisited[name] = entry
        elif entry.tag == "variable" and "const_value" in known:
            name = debug.name_of(entry)
            if re.fullmatch(roots, name):
                interface[LIBRARY, f"constant {name}"] = known["const_value"]

    while True:
        text = "\n".join(f"{item} {value}" for (_, item), value in interface.items())
        reached = [
            name
            for name in unvisited
            if re.fullmatch(roots, name) or re.search(re.escape(name) + r"(?![\w<])", text)
        ]
        if not reached:
            return interface
        for name in reached:
            layout = debug.layout_of(unvisited.pop(name))
            interface |= {(name, item): value for item, value in layout.items()}
