"""Hosts around a router, which can lose packets, and cut them into two sides in one atomic step."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "network"))
from hosts import SCRATCH, Host, Switch, enter_sandbox, run

__all__ = ["SCRATCH", "Cluster", "enter_sandbox", "run"]


class Cluster:
    SIZE = 5

    def __init__(self, number):
        self.router = Host(f"router{number}")
        self.router.run("tee /proc/sys/net/ipv4/ip_forward", "1")
        self.hosts = []
        for index in range(self.SIZE):
            switch = Switch(f"lan{number}x{index}")
            self.router.plug(switch, f"10.0.{index}.1/24")
            host = Host(f"node{number}x{index}").plug(switch, f"{self.address(index)}/24")
            host.run(f"ip route add default via 10.0.{index}.1")
            self.hosts.append(host)

    @staticmethod
    def address(index):
        return f"10.0.{index}.2"

    def cut(self, side, verdict):
        """Gives the nftables `verdict` to all that passes between the hosts `side` and the rest."""
        addresses = "{ " + ", ".join(map(self.address, side)) + " }"
        self.router.run(
            "nft -f -",
            "table ip wall { chain forward { type filter hook forward priority 0\n"
            f"ip saddr {addresses} ip daddr != {addresses} ip protocol tcp {verdict}\n"
            f"ip daddr {addresses} ip saddr != {addresses} ip protocol tcp {verdict}; }}; }}",
        )

    def heal(self):
        self.remove_table("wall")

    def lose_packets(self, percent):
        self.remove_table("loss")
        self.router.run(
            "nft -f -",
            "table ip loss { chain forward { type filter hook forward priority 1\n"
            f"numgen random mod 100 < {percent} drop; }}; }}",
        )

    def remove_table(self, name):
        """Adding the table first makes this work whether or not it exists."""
        self.router.run("nft -f -", f"add table ip {name}; delete table ip {name}")
