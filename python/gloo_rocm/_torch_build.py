"""Which PyTorch this is. The extension module works only with the one that it was built for."""

from pathlib import Path

import torch

REMEDY = (
    "Build gloo_rocm again in this environment: "
    "pip install --no-build-isolation --no-cache-dir --no-deps --force-reinstall <its source>"
)


def identity() -> str:
    """The release, and the kind of build. Each has a binary interface of its own."""
    if torch.version.hip:
        return f"torch {torch.__version__} for ROCm {torch.version.hip}"
    if torch.version.cuda:
        return f"torch {torch.__version__} for CUDA {torch.version.cuda}"
    return f"torch {torch.__version__} for the CPU"


def is_before(release: str) -> bool:
    """A build from source, such as 2.14.0a0, counts as the release that it leads to."""
    return bool(torch.__version__ < f"{release}.0.dev0")


def require_match() -> None:
    """Raises ImportError unless the extension module is safe to load."""
    built_for = Path(__file__).with_name("_built_for.txt").read_text(encoding="utf-8").strip()
    if built_for != identity():
        raise ImportError(
            f"gloo_rocm was built for {built_for}, but this is {identity()}. {REMEDY}"
        )
