"""Collective communication for CPUs and AMD GPUs. `gloo_rocm.torch` is its PyTorch backend."""

# Every `import torch` runs this module, so it does no work until it is asked to.
import os

__version__: str


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import metadata

    return metadata.version("gloo_rocm")


def _is_gloo() -> bool:
    """Reads GLOO_ROCM_AS_GLOO as the library reads a boolean, but without loading the library."""
    text = os.environ.get("GLOO_ROCM_AS_GLOO", "").strip()
    word = (text[:-1] if text.endswith((",", ";")) else text).strip().lower()
    if word in ("1", "true", "yes", "on", "y", "t"):
        return True
    if not text or word in ("0", "false", "no", "off", "n", "f"):
        return False
    raise ValueError(
        f"GLOO_ROCM_AS_GLOO={text} is not valid: "
        "expected 1, true, yes or on, or else 0, false, no or off."
    )


def _on_import_of_torch() -> None:
    """The entry point in the group `torch.backends`."""
    if _is_gloo():
        import gloo_rocm.torch  # noqa: F401
