"""baseline.py passes compatible changes to a small library, and fails on the others."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent
GCC = os.environ["GCC"]

HEADER = """
#define SAMPLE_API __attribute__((visibility("default")))
namespace gloo_sample {
inline constexpr int kAny = -1;
enum class Color : char { red, green };
struct Point { long x; char y; };
struct Options { unsigned struct_size; long timeout; bool is_quiet; };
struct Store { virtual void set(); virtual void get(); };
SAMPLE_API int draw(const Point&, Color, const Options&, Store&);
SAMPLE_API void erase();
}
"""

SOURCE = """
#include "sample.h"
namespace gloo_sample {
int draw(const Point&, Color, const Options&, Store&) { return 0; }
void erase() {}
}
"""


def run_tool(*arguments):
    command = sys.executable, "-B", HERE / "baseline.py", "--compiler", GCC, *arguments
    return subprocess.run(command, capture_output=True, text=True, check=False)


class Baseline(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)
        self.assert_passes(self.check({}, "--renew"))

    def check(self, edits, *arguments, soname="libsample.so.1", flags=()):
        """Builds the sample with each key of `edits` replaced by its value, and runs the tool."""
        for name, original in (("sample.h", HEADER), ("sample.cc", SOURCE)):
            text = original
            for old, new in edits.items():
                self.assertIn(old, HEADER + SOURCE)
                text = text.replace(old, new)
            (self.directory / name).write_text(text)
        library = self.directory / "library.so"
        flags = "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", *flags
        source = self.directory / "sample.cc"
        subprocess.run([GCC, *flags, f"-Wl,-soname,{soname}", source, "-o", library], check=True)
        places = "--baselines", self.directory, "--headers", self.directory
        return run_tool(library, *places, "--roots", "gloo_sample::k.*", *arguments)

    def assert_passes(self, result):
        self.assertEqual(result.returncode, 0, result.stderr)

    def assert_fails(self, result, words):
        self.assertEqual(result.returncode, 1)
        self.assertIn(words, result.stderr)

    def test_the_optimisation_level_does_not_matter(self):
        self.assert_passes(self.check({}, flags=["-O3"]))

    def test_additions_pass(self):
        additions = {
            "red, green": "red, green, blue",
            "bool is_quiet;": "bool is_quiet; alignas(8) bool is_fast;",
            "void erase() {}": "void erase() {} SAMPLE_API void fill(Size) {}",
            "void erase();": "void erase(); struct Size { int area; }; SAMPLE_API void fill(Size);",
        }
        self.assert_passes(self.check(additions))

    def test_each_incompatible_change_fails_and_is_named(self):
        for old, new, words in (
            ("void erase() {}", "", "symbol gloo_sample::erase() is gone"),
            ("int draw", "long draw", "was int, and is now long int"),
            ("long x; char y;", "char y; long x;", "field x was 0 long int, and is now 8 long int"),
            ("long x;", "double x;", "field x was 0 long int, and is now 0 double"),
            ("char y;", "char y; char z;", "Point: field z is new"),
            ("char y;", "char y; long z;", "Point: size was 16, and is now 24"),
            ("long timeout;", "long first; long timeout;", "field timeout was 8"),
            ("bool is_quiet;", "bool is_quiet; bool is_fast;", "within the previous 24 bytes"),
            ("red, green", "green, red", "enumerator red was 0, and is now 1"),
            ("Color : char", "Color : int", "Color: size was 1, and is now 4"),
            ("set(); virtual void get()", "get(); virtual void set()", "virtual set() was 0"),
            ("get();", "get(); virtual void wait();", "virtual wait() is new"),
            ("kAny = -1", "kAny = -2", "constant gloo_sample::kAny was -1, and is now -2"),
        ):
            with self.subTest(words):
                self.assert_fails(self.check({old: new}), words)

    def test_a_new_function_may_not_take_or_return_a_sized_struct_by_value(self):
        for function in ("void open(Options)", "Options open()"):
            with self.subTest(function):
                edits = {
                    "void erase();": f"void erase(); SAMPLE_API {function};",
                    "void erase() {}": f"void erase() {{}} {function} {{ throw 0; }}",
                }
                self.assert_fails(self.check(edits), "Options, which may grow, by const reference")

    def test_renewing_refuses_an_incompatible_change(self):
        path = self.directory / "libsample.so.1.txt"
        before = path.read_text()
        self.assert_fails(self.check({"void erase() {}": ""}, "--renew"), "erase() is gone")
        self.assertEqual(path.read_text(), before)

    def test_renewing_records_an_addition(self):
        self.assert_passes(self.check({"red, green": "red, green, blue"}, "--renew"))
        self.assert_fails(self.check({}), "enumerator blue is gone")

    def test_a_new_soname_needs_a_baseline_and_allows_any_change(self):
        change = {"void erase() {}": ""}
        self.assert_fails(self.check(change, soname="libsample.so.2"), "has no baseline")
        self.assert_passes(self.check(change, "--renew", soname="libsample.so.2"))
        self.assertEqual(
            [each.name for each in self.directory.glob("*.txt")], ["libsample.so.2.txt"]
        )

    def test_a_build_may_lack_an_optional_part(self):
        self.assert_passes(self.check({"void erase() {}": ""}, "--without", "erase", "--renew"))
        self.assert_fails(self.check({"void erase() {}": ""}), "erase() is gone")

    def test_a_new_field_in_the_real_buffer_fails(self):
        include = shutil.copytree(HERE / "../../include", self.directory / "include")
        header = include / "gloo_rocm/buffer.h"
        header.write_text(header.read_text().replace(" private:", " private: int added_;"))
        arguments = "--headers", include, "--include", include, "--without", "mpi"
        result = run_tool(os.environ["LIBRARY"], *arguments)
        self.assert_fails(result, "gloo_rocm::BasicBuffer<void>: size was 32, and is now 40")


if __name__ == "__main__":
    unittest.main()
