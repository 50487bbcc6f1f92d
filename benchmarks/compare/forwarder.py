"""Joins two new tun devices with a delay in each direction: <name> <name> <seconds>

It does what netem does, which many kernels lack. It prints a line once the devices exist.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

# From linux/if_tun.h.
TUNSETIFF = 0x400454CA
TUNSETOFFLOAD = 0x400454D0
IFF_TUN, IFF_NO_PI, IFF_VNET_HDR = 0x1, 0x1000, 0x4000
TUN_F_CSUM, TUN_F_TSO4 = 0x1, 0x2


def open_tun(name: str) -> int:
    try:
        device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    except OSError as error:
        print(f"cannot open /dev/net/tun: {error.strerror}", file=sys.stderr)
        sys.exit(2)
    flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), flags))
    # As on a veth pair, TCP then hands over 64 KiB at a time, so this loop can keep up.
    fcntl.ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4)
    return device


def forward(one: int, other: int, delay: float) -> None:
    """Returns when standard input ends."""
    held: deque[tuple[float, int, bytes]] = deque()
    while True:
        timeout = max(0, held[0][0] - time.monotonic()) if held else None
        for source in select.select([one, other, 0], [], [], timeout)[0]:
            if source == 0:
                return
            packet = os.read(source, 1 << 17)
            held.append((time.monotonic() + delay, other if source == one else one, packet))
        while held and held[0][0] <= time.monotonic():
            _, target, packet = held.popleft()
            # A device that is not up yet drops the packet.
            with suppress(OSError):
                os.write(target, packet)


def main(one: str, other: str, delay: str) -> None:
    # Ranks that spin must not hold up the link.
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    devices = open_tun(one), open_tun(other)
    print("ready", flush=True)
    forward(*devices, float(delay))


if __name__ == "__main__":
    main(*sys.argv[1:])
