"""Makes the name "gloo" mean this backend.

PyTorch creates every group in one function, in which older releases build stock Gloo for that name
whatever has been registered. So this gives the function another name in its place, and then puts
"gloo" back in PyTorch's tables. The backend's type stays CUSTOM, because DDP's logger takes any
backend of the type GLOO for PyTorch's own class.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

SUBSTITUTE = "gloo_rocm_as_gloo"
CUSTOM = dist.ProcessGroup.BackendType.CUSTOM


def _substitute(backends: dict[str, str], own_name: str) -> dict[str, str]:
    """A group has one backend of each type, so all its custom backends must be one."""
    custom = {
        name for name in backends.values() if dist.Backend.backend_type_map.get(name) == CUSTOM
    }
    if others := custom - {own_name}:
        raise ValueError(
            f'With GLOO_ROCM_AS_GLOO, a group cannot have both "gloo" and "{others.pop()}", '
            "because PyTorch allows one custom backend in a group. Make a group for each."
        )
    substitute = own_name if custom else SUBSTITUTE
    return {device: substitute if name == "gloo" else name for device, name in backends.items()}


def _substituting(original: Callable[..., Any], own_name: str) -> Callable[..., Any]:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def new_process_group(*arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(*arguments, **keywords)
        asked = call.arguments["backend"]
        config = dist.BackendConfig(asked)
        if "gloo" not in config.get_device_backend_map().values():
            return original(*arguments, **keywords)

        backends = _substitute(config.get_device_backend_map(), own_name)
        given = ",".join(f"{device}:{name}" for device, name in backends.items())
        call.arguments["backend"] = given
        group, store = original(*call.args, **call.kwargs)

        world = distributed_c10d._world
        if group in world.pg_map and world.pg_map[group][0] == given:
            world.pg_map[group] = asked, store
            world.pg_backend_config[group] = str(config)
        return group, store

    return new_process_group


def install(own_name: str, create: Callable[[Any, object], Any]) -> None:
    """`create` makes the backend of a group that has asked for "gloo"."""
    dist.Backend.register_backend(SUBSTITUTE, create, extended_api=True, devices=["cpu", "cuda"])
    distributed_c10d._new_process_group_helper = _substituting(
        distributed_c10d._new_process_group_helper, own_name
    )
