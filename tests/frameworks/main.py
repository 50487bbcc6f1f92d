"""Runs the tests of the frameworks that the arguments name, in a network that has only loopback.

PyTorch's store, Ray and torchft listen on every address, and no setting changes that for all.
"""

import os
import socket
import subprocess
import sys
import tempfile
import unittest
from importlib import metadata
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
from sandbox import enter_sandbox

SKIPPED = 77
ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "DS_ACCELERATOR": "cpu",
    "HF_HUB_OFFLINE": "1",
    "WANDB_MODE": "disabled",
    "TORCHFT_USE_OTEL": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray then uses loopback, instead of asking for the route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def set_up_network():
    socket.sethostname("localhost")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # PyTorch's store looks up the name of each client, which must not become a DNS query.
    with tempfile.NamedTemporaryFile("w") as file:
        print("hosts: files", file=file, flush=True)
        subprocess.run(["mount", "--bind", file.name, "/etc/nsswitch.conf"], check=True)


if __name__ == "__main__":
    if obstacle := enter_sandbox(("ip", "mount")):
        print(f"Skipped: {obstacle}")
        sys.exit(SKIPPED)
    set_up_network()
    os.environ.pop("GLOO_ROCM_AS_GLOO", None)
    os.environ.update(ENVIRONMENT)

    frameworks = sys.argv[1:]
    packages = ["torch", "transformers", *(name for name in frameworks if name != "trainer")]
    print(", ".join(f"{name} {metadata.version(name)}" for name in packages), flush=True)
    tests = [f"training_test.Training.test_{name}" for name in frameworks]
    tests += ["torchft_test"] * ("torchft" in frameworks)
    unittest.main(module=None, argv=[sys.argv[0], "--verbose", *tests])
