"""Prepares a test of a program that is not ours. Run it as `gloo-rocm-run python THE_TEST`."""

import ctypes
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
os.environ |= {"GLOO_ROCM_TEST_BACKEND": "nccl", "GLOO_SOCKET_IFNAME": "lo"}
os.environ.setdefault("GLOO_ROCM_TIMEOUT", "40s")

_process = ctypes.CDLL(None)
if not hasattr(_process, "ncclGetLastError"):
    sys.exit("Run this test under gloo-rocm-run.")
_process.ncclGetLastError.restype = ctypes.c_char_p


def last_error():
    return _process.ncclGetLastError(None).decode()


def traced_calls(directory):
    """What gloo_rocm's trace holds. RCCL and NCCL write none."""
    return "".join(path.read_text() for path in Path(directory).glob("*.json"))
