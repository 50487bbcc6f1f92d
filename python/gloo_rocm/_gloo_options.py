"""Lets the constructor of Backend take stock Gloo's options object, `ProcessGroupGloo._Options`.

Its devices are opaque. So this wraps the functions that make a device and put it in the options,
and notes which interface the program has asked for.
"""

import contextlib
import copy
import functools
import ipaddress
import socket
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from gloo_rocm._backend import Options

ANY_INTERFACE = ""

_interface_of_device: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
_interfaces_of_options: weakref.WeakKeyDictionary[Any, list[str | None]] = (
    weakref.WeakKeyDictionary()
)


def _own_address(hostname: str) -> str:
    """The first of the name's addresses that is this host's. Stock Gloo has found that one is."""
    for family, kind, _, _, address in socket.getaddrinfo(hostname, None, type=socket.SOCK_STREAM):
        with contextlib.suppress(OSError), socket.socket(family, kind) as trial:
            trial.bind(address)
            found = ipaddress.ip_address(address[0])
            # Debian gives the host's name the address 127.0.1.1, which no interface lists.
            return "127.0.0.1" if found.is_loopback and found.version == 4 else str(found)
    return hostname


def _noting_choice(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def create_device(hostname: str = "", interface: str = "", *rest: Any, **keywords: Any) -> Any:
        device = original(hostname, interface, *rest, **keywords)
        _interface_of_device[device] = _own_address(hostname) if hostname else interface
        return device

    return create_device


def _noting_default(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def create_default_device(*arguments: Any, **keywords: Any) -> Any:
        device = original(*arguments, **keywords)
        _interface_of_device[device] = ANY_INTERFACE
        return device

    return create_default_device


def _noting_devices(original: Any) -> property:
    def set_devices(options: Any, devices: Any) -> None:
        original.fset(options, devices)
        _interfaces_of_options[options] = [_interface_of_device.get(each) for each in devices]

    return property(original.fget, set_devices)


def _interfaces(options: Any) -> str | None:
    chosen = _interfaces_of_options.get(options, [None] * len(options._devices))
    if None in chosen:
        warnings.warn(
            "gloo_rocm cannot read devices of Gloo's that were made before it was imported, or by "
            "another group. GLOO_SOCKET_IFNAME chooses the interfaces instead.",
            stacklevel=1,
        )
    if not all(chosen):
        return None
    return ",".join(dict.fromkeys(map(str, chosen))) or None


def _is_gloos(options: object) -> bool:
    return dist.is_gloo_available() and isinstance(options, dist.ProcessGroupGloo._Options)


def own_options(given: Any) -> Options:
    """A copy of this backend's options, or what another backend's options mean for this one."""
    if isinstance(given, Options):
        return copy.copy(given)
    options = Options(interfaces=_interfaces(given) if _is_gloos(given) else None)
    for field in ("_timeout", "group_name", "global_ranks_in_group", "enable_reconfigure"):
        if hasattr(options, field):  # Older releases lack the last.
            setattr(options, field, getattr(given, field))
    return options


def install() -> None:
    if not dist.is_gloo_available():
        return
    gloo = dist.ProcessGroupGloo
    gloo.create_device = staticmethod(_noting_choice(gloo.create_device))
    gloo.create_default_device = staticmethod(_noting_default(gloo.create_default_device))
    gloo._Options._devices = _noting_devices(gloo._Options._devices)
