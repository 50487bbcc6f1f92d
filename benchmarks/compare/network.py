"""Two hosts made of namespaces, and one link between them. Nothing else leads in or out."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .processes import Child, Command, RunError, UnavailableError, run

INTERFACE = "link0"
LIMIT = 10
# Where `ip` and `tc` are, which is not on every user's path.
TOOLS = {"PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}


class Host:
    """The namespaces have no names, and last as long as a process that waits for its input."""

    def __init__(self, stack: ExitStack, number: int) -> None:
        self.address = f"198.18.0.{number}"
        script = f"hostname host{number} && ip link set lo up && echo ready && exec cat"
        holder = Child(["unshare", "--net", "--uts", "sh", "-c", script], LIMIT, TOOLS)
        stack.enter_context(holder).read_line()
        self.pid = holder.pid
        self.enter = ["nsenter", "--target", str(self.pid), "--net", "--uts"]

    def run(self, line: str) -> None:
        run([*self.enter, *line.split()], LIMIT, TOOLS)

    def bytes_sent(self) -> int:
        counters = re.search(rf"{INTERFACE}:(.*)", Path(f"/proc/{self.pid}/net/dev").read_text())
        if not counters:
            raise RunError(f"the link of {self.address} has gone")
        return int(counters[1].split()[8])


@contextmanager
def two_hosts(*, bits_per_second: int = 0, delay: float = 0) -> Iterator[tuple[Host, Host]]:
    """The rate and the delay, in seconds, apply to each direction. Zero means no limit or delay."""
    with ExitStack() as stack:
        try:
            near, far = Host(stack, 1), Host(stack, 2)
            if delay:
                forwarder = Path(__file__).with_name("forwarder.py")
                command: Command = [sys.executable, "-I", forwarder, INTERFACE, "far", f"{delay}"]
                stack.enter_context(Child([*near.enter, *command], LIMIT)).read_line()
            else:
                near.run(f"ip link add {INTERFACE} type veth peer name far")
            near.run(f"ip link set far netns {far.pid}")
            far.run(f"ip link set far name {INTERFACE}")
            for host in (near, far):
                host.run(f"ip address add {host.address}/24 dev {INTERFACE}")
                host.run(f"ip link set {INTERFACE} up txqueuelen 10000")
                if bits_per_second:
                    shape = f"tbf rate {bits_per_second}bit burst 256kb latency 50ms"
                    host.run(f"tc qdisc add dev {INTERFACE} root {shape}")
        except (RunError, UnavailableError) as error:
            cause = str(error).splitlines()[-1]
            raise UnavailableError(f"cannot link two network namespaces: {cause}") from error
        yield near, far
