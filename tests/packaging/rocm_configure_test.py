"""What configuring an AMD build accepts, and how it explains what it refuses."""

import os
import tempfile
import unittest

from commands import attempt


def configure(*flags, **variables):
    with tempfile.TemporaryDirectory() as build:
        command = os.environ["CMAKE"], "-S", os.environ["SOURCE_DIR"], "-B", build
        result = attempt(*command, "-DUSE_ROCM=ON", *flags, **variables)
    return ("error: " if result.returncode else "ok: ") + " ".join(result.stdout.split())


class RocmConfigure(unittest.TestCase):
    def test_targets_come_from_the_environment(self):
        output = configure(GLOO_ROCM_ARCH="gfx90a:xnack+,gfx1030;")
        self.assertRegex(output, r"^ok: .*Architectures: gfx90a:xnack\+, gfx1030 ")

    def test_unknown_target_is_named(self):
        output = configure("-DGLOO_ROCM_ARCH=gfx90a;gfx9999")
        self.assertRegex(output, "^error: .*for gfx9999\\..* said: .*GLOO_ROCM_ARCH")

    def test_missing_compiler_is_named(self):
        output = configure(HIPCXX="/nonexistent/hipcc")
        self.assertRegex(output, "^error: .*Looked for: /nonexistent/hipcc")

    def test_two_vendors_are_refused(self):
        self.assertRegex(configure("-DUSE_CUDA=ON"), "^error: .*USE_ROCM and USE_CUDA are both on")


if __name__ == "__main__":
    unittest.main()
