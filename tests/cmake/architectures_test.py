"""The ways to spell GLOO_ROCM_ARCH. None of this needs a GPU compiler."""

import os
import unittest
from pathlib import Path

from commands import attempt

for name in "GLOO_ROCM_ARCH", "CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS":
    os.environ.pop(name, None)


def read(*definitions, **variables):
    script = Path(__file__).with_name("print_architectures.cmake")
    flags = (f"-D{definition}" for definition in definitions)
    result = attempt(os.environ["CMAKE"], *flags, "-P", script, **variables)
    return ("error: " if result.returncode else "") + " ".join(result.stdout.split())


class Architectures(unittest.TestCase):
    def test_any_separator_will_do(self):
        for spelling in (
            "gfx90a;gfx1030",
            "gfx90a;gfx1030;",
            "gfx90a,gfx1030",
            "gfx90a gfx1030",
            '"GFX90A;gfx1030"\r\n',
            " ;gfx90a, gfx1030;;gfx90a\n",
        ):
            with self.subTest(spelling):
                self.assertEqual(read(f"GLOO_ROCM_ARCH={spelling}"), "gfx90a;gfx1030")
                self.assertEqual(read(GLOO_ROCM_ARCH=spelling), "gfx90a;gfx1030")

    def test_features_generic_targets_and_spirv_are_kept(self):
        names = "gfx90a:sramecc-:xnack+;gfx10-3-generic;amdgcnspirv"
        self.assertEqual(read(f"GLOO_ROCM_ARCH={names}"), names)

    def test_option_comes_before_environment_and_that_before_fallbacks(self):
        fallbacks = "CMAKE_HIP_ARCHITECTURES=c", "GPU_TARGETS=d"
        self.assertEqual(read("GLOO_ROCM_ARCH=a", *fallbacks, GLOO_ROCM_ARCH="b"), "a")
        self.assertEqual(read(*fallbacks, GLOO_ROCM_ARCH="b"), "b")
        self.assertEqual(read(*fallbacks), "c")
        self.assertEqual(read(fallbacks[1], CMAKE_HIP_ARCHITECTURES="e"), "d")
        self.assertEqual(read(CMAKE_HIP_ARCHITECTURES="", GPU_TARGETS="f"), "f")
        self.assertEqual(read(), "")

    def test_empty_list_is_an_error(self):
        error = "^error: .*GLOO_ROCM_ARCH=.* names no GPU architecture"
        for spelling in ("", ";", " , "):
            with self.subTest(spelling):
                self.assertRegex(read(f"GLOO_ROCM_ARCH={spelling}"), error)
                self.assertRegex(read(GLOO_ROCM_ARCH=spelling), error)

    def test_native_stands_for_the_gpus_present(self):
        gpus = "GPUS=gfx000 gfx90a gfx90a"
        self.assertEqual(read("GLOO_ROCM_ARCH=native,gfx1030", gpus), "gfx1030;gfx90a")
        self.assertRegex(read("GLOO_ROCM_ARCH=native", "GPUS=gfx000"), "^error: .*needs a GPU")


if __name__ == "__main__":
    unittest.main()
