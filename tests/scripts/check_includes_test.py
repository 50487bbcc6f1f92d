"""The lint of includes, on small trees that each break one rule."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "check_includes.py"


def check(includes):
    """Runs the lint on files that include what `includes` says, and returns its complaints."""
    with tempfile.TemporaryDirectory() as root:
        for name, included in includes.items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(f'#include "{each}"\n' for each in included))
        result = subprocess.run(
            [sys.executable, "-B", SCRIPT, root], capture_output=True, text=True, check=False
        )
    assert (result.returncode != 0) == bool(result.stderr), result
    return result.stderr.strip()


class CheckIncludes(unittest.TestCase):
    def test_a_layer_may_include_only_those_below_it(self):
        self.assertEqual(check({"control/a.h": ["support/b.h"], "support/b.h": []}), "")
        self.assertEqual(
            check({"control/a.h": [], "support/b.h": ["control/a.h"]}),
            "support/b.h must not include control/a.h",
        )

    def test_a_relative_path_hides_nothing(self):
        self.assertIn("must not", check({"control/a.h": [], "support/b.h": ["../control/a.h"]}))

    def test_clients_and_plans_see_only_the_public_headers_and_support(self):
        for client in ("benchmarks/a.cc", "python/a.cc", "gloo_rocm/plan/a.cc"):
            self.assertEqual(check({client: ["gloo_rocm/b.h"], "include/gloo_rocm/b.h": []}), "")
            self.assertIn("must not", check({client: ["transport/b.h"], "transport/b.h": []}))

    def test_headers_of_one_folder_may_not_form_a_circle(self):
        circle = {"control/a.h": ["control/b.h"], "control/b.h": ["control/a.h"]}
        self.assertIn("include each other", check(circle))

    def test_an_optional_library_stays_in_its_folder(self):
        self.assertEqual(check({"transport/uv/a.cc": ["uv.h"]}), "")
        self.assertIn("<uv.h>", check({"control/a.cc": ["uv.h"]}))


if __name__ == "__main__":
    unittest.main()
