"""Collective communication for CPUs and AMD GPUs. `gloo_rocm.torch` is its PyTorch backend."""

from importlib import metadata

__version__: str = metadata.version("gloo_rocm")
