"""Prints what the build needs to know of the installed PyTorch, as JSON."""

import json
import runpy
import sys
import sysconfig
from pathlib import Path

import torch
import torch.distributed

OLDEST = "2.9"


def describe() -> dict[str, str]:
    if torch.__version__ < f"{OLDEST}.0.dev0":
        sys.exit(f"This is torch {torch.__version__}, but {OLDEST} or later is needed.")
    if not torch.distributed.is_available():
        sys.exit("This build of torch has no torch.distributed.")
    package = Path(torch.__file__).parent
    prefix = Path(sysconfig.get_config_var("prefix"))
    shared = runpy.run_path(str(Path(__file__).parent / "gloo_rocm" / "_torch_build.py"))
    return {
        "identity": shared["identity"](),
        "hip": torch.version.hip or "",
        "cuda": torch.version.cuda or "",
        # Wheels keep their files in the package, and conda and distributions in the prefix.
        "roots": f"{package};{prefix}",
    }


if __name__ == "__main__":
    print(json.dumps(describe()))
