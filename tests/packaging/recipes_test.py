"""What the recipes must agree on with the rest of the source."""

import re
import unittest

from recipes import EASYCONFIG, EBUILD, PACKAGING, ROOT, VERSION

RECIPES = EBUILD, EASYCONFIG, PACKAGING / "nix/package.nix", PACKAGING / "debian/build"
CMAKE = "".join(path.read_text() for path in ROOT.glob("cmake/*.cmake"))


def options_in(text, prefixes):
    return set(re.findall(rf"(?:-D|\b)((?:{prefixes})_[A-Z_]+)", text))


class Recipes(unittest.TestCase):
    def test_the_ebuild_has_the_version_of_the_header(self):
        self.assertEqual(EBUILD.name, f"gloo_rocm-{VERSION}.ebuild")

    def test_the_easyconfig_has_the_version_of_the_header(self):
        self.assertIn(f"gloo_rocm-{VERSION}-", EASYCONFIG.name)
        self.assertIn(f"\nversion = '{VERSION}'\n", EASYCONFIG.read_text())

    def test_none_leaves_a_feature_to_be_detected(self):
        detection = "".join((ROOT / f"cmake/{n}.cmake").read_text() for n in ("Features", "Gpu"))
        features = options_in(detection, "USE")
        for recipe in RECIPES:
            with self.subTest(recipe.name):
                self.assertEqual(options_in(recipe.read_text(), "USE"), features)

    def test_each_builds_the_apis_of_gloo_and_rccl(self):
        for recipe in RECIPES:
            for option in "BUILD_GLOO_COMPAT", "BUILD_RCCL_COMPAT":
                with self.subTest(recipe.name, option=option):
                    self.assertRegex(recipe.read_text(), f'{option}(=ON|" true)')

    def test_none_sets_an_option_that_the_build_lacks(self):
        known = options_in(CMAKE, "BUILD|GLOO_ROCM")
        for recipe in RECIPES:
            with self.subTest(recipe.name):
                self.assertLessEqual(options_in(recipe.read_text(), "BUILD|GLOO_ROCM"), known)


if __name__ == "__main__":
    unittest.main()
