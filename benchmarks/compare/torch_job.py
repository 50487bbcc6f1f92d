"""The two processes of peers/torch_distributed.py, which stay up because they start slowly."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .processes import Child, RunError
from .sizes import Sizes

PEER = Path(__file__).resolve().parents[1] / "peers" / "torch_distributed.py"


class TorchJob(ExitStack):
    """Starts at the first request, and again after a request that failed."""

    def __init__(self, python: str, limit: float, device: str = "cuda") -> None:
        super().__init__()
        self.device = device
        self.versions: dict[str, str] = {}
        self._python = python
        self._limit = limit
        self._ranks: list[Child] = []

    def measure(self, backend: str, dtype: str, sizes: Sizes, seconds: float) -> list[float]:
        request = {"backend": backend, "dtype": dtype, "sizes": sizes, "seconds": seconds}
        try:
            for rank in self._ranks or self._start():
                rank.write_line(json.dumps(request))
            answer = json.loads(self._ranks[0].read_line())
        except ValueError as error:
            self.close()
            raise RunError(f"{PEER.name} printed no JSON: {error}") from error
        except BaseException:
            self.close()
            raise
        self.versions |= answer["versions"]
        return [float(time) for time in answer["microseconds"]]

    def _start(self) -> list[Child]:
        self.callback(self._ranks.clear)
        store = Path(self.enter_context(tempfile.TemporaryDirectory()), "store").as_uri()
        for rank in range(2):
            # Ranks that seem to be on different hosts use sockets, and may share a GPU.
            variables = {
                "NCCL_HOSTID": f"host-{rank}",
                "NCCL_NET": "Socket",
                "NCCL_SOCKET_IFNAME": "lo",
                "OMP_NUM_THREADS": "1",
            }
            command = [self._python, str(PEER), store, str(rank), self.device]
            self._ranks.append(self.enter_context(Child(command, self._limit, variables)))
        return self._ranks
