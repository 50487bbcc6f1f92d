"""Where the recipes are, and which release they are for."""

import re
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PACKAGING = ROOT / "packaging"
(EBUILD,) = PACKAGING.glob("gentoo/*/*/*.ebuild")
(EASYCONFIG,) = PACKAGING.glob("easybuild/gloo_rocm-*.eb")

HEADER = (ROOT / "include/gloo_rocm/version.h").read_text()
VERSION = ".".join(re.findall(r"#define GLOO_ROCM_VERSION_\w+ (\d+)", HEADER))
(SOVERSION,) = re.findall(r"SOVERSION ([\d.]+)", (ROOT / "cmake/Version.cmake").read_text())
