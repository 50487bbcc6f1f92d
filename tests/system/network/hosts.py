"""Hosts made of network namespaces, inside a sandbox that nothing enters or leaves."""

import os
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
import sandbox

SCRATCH = Path("/run")  # The sandbox's own.


def enter_sandbox():
    """Runs this program again in namespaces that end with it. Returns why not, if it cannot."""
    trial = "mount -t tmpfs tmpfs /run && ip netns add a && ip link add type veth"
    trial += " && ip link add type bridge && nft add table ip a"
    obstacle = sandbox.enter_sandbox(("ip", "ss", "nft"), trial)
    if not obstacle:
        run(f"mount -t tmpfs tmpfs {SCRATCH}")
    return obstacle


def run(command, stdin=None):
    return subprocess.run(
        command.split(), input=stdin, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


class Switch:
    def __init__(self, name):
        self.name = name
        run(f"ip link add {name} up type bridge")


class Host:
    """A network namespace with a host name. It knows no names but those in `names`."""

    def __init__(self, name, names=""):
        self.name = name
        self.ports = {}
        (SCRATCH / f"{name}.hosts").write_text(names + "\n")
        (SCRATCH / "nsswitch.conf").write_text("hosts: files\n")
        run(f"ip netns add {name}")
        self.run("ip link set lo up")
        # Duplicate address detection would keep IPv6 unusable for the first second or two.
        self.run("tee /proc/sys/net/ipv6/conf/default/accept_dad", "0")

    def run(self, command, stdin=None):
        return run(f"ip netns exec {self.name} {command}", stdin)

    def plug(self, switch, *addresses):
        """Adds the interface eth0, eth1 and so on."""
        interface = f"eth{len(self.ports)}"
        port = self.ports[interface] = f"{self.name}-{interface}"
        run(f"ip link add {port} type veth peer {interface} netns {self.name}")
        run(f"ip link set {port} up master {switch.name}")
        for address in addresses:
            self.run(f"ip address add {address} dev {interface}")
        self.run(f"ip link set {interface} up")
        return self

    def bytes_sent(self, interface):
        return int(self.run(f"cat /sys/class/net/{interface}/statistics/tx_bytes"))

    def listeners(self):
        """Each TCP address and port that is listened on."""
        return [line.split()[3] for line in self.run("ss -Hltn").splitlines()]

    def start(self, program, variables, namespaces=(), set_up="true", arguments=(), stderr=None):
        """Runs the shell command `set_up`, and then `program`, in these further `namespaces`."""
        script = (
            f"echo {self.name} > /proc/sys/kernel/hostname"
            f" && mount --bind {SCRATCH}/{self.name}.hosts /etc/hosts"
            f" && mount --bind {SCRATCH}/nsswitch.conf /etc/nsswitch.conf"
            f' && {set_up} && exec "$0" "$@"'
        )
        unshare = ["unshare", "--uts", *namespaces]
        kept = {k: v for k, v in os.environ.items() if k.endswith(("PATH", "SAN_OPTIONS"))}
        return subprocess.Popen(
            ["ip", "netns", "exec", self.name, *unshare, "sh", "-c", script, program, *arguments],
            env={**kept, "XDG_CONFIG_HOME": str(SCRATCH / "shared"), **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )


def address(number):
    return f"10.0.0.{number + 1}"


def make_hosts(count):
    """node0, node1 and so on, on one switch."""
    lan = Switch("lan")
    return [Host(f"node{i}").plug(lan, f"{address(i)}/24") for i in range(count)]


def remove_all():
    run("ip -all netns delete")
    for line in run("ip -brief link").splitlines():
        name = line.split()[0].partition("@")[0]
        if name != "lo":  # A port may have gone with its host by now.
            subprocess.run(["ip", "link", "delete", name], check=False, stderr=subprocess.DEVNULL)
