"""Copies to, from and between all GPUs, and compares every byte. `copies.py` runs it apart.

It prints a `route` before it tries it, so that a hang or a crash can be placed, and then the route's `problem`, if any.
"""

import ctypes
import json
import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import permutations
from typing import Any

# The runtime moves a small copy with a kernel or the CPU, and a large one with a DMA engine.
_SIZES_BYTES = (1021, (4 << 20) + 3)
_ROOM_BYTES = max(_SIZES_BYTES)
_FILL = 0xA5

_Route = Callable[[int], tuple[bytes, bytes]]
"""Moves that many bytes, and returns what was sent and what arrived."""


class _Refused(Exception):
    """A call failed."""


class _Gpus:
    def __init__(self, hip: Any) -> None:
        self._hip = hip
        self.devices = range(self.call("hipGetDeviceCount"))
        self._buffers = [self._allocate(device) for device in self.devices]
        self._pageable = ctypes.create_string_buffer(_ROOM_BYTES)
        self.pageable = ctypes.addressof(self._pageable)
        self.pinned = int(self.call("hipHostMalloc", _ROOM_BYTES, hip.hipHostMallocPortable))

    def call(self, name: str, *arguments: object) -> Any:
        status, *values = getattr(self._hip, name)(*arguments)
        if status != 0:
            raise _Refused(f"{name} returned {status.name}")
        return values[0] if values else None

    def _allocate(self, device: int) -> int:
        self.call("hipSetDevice", device)
        return int(self.call("hipMalloc", _ROOM_BYTES))

    def _finish(self, device: int, name: str, *arguments: object) -> None:
        self.call("hipSetDevice", device)
        self.call(name, *arguments)
        self.call("hipDeviceSynchronize")

    def _write(self, device: int, host: int, size_bytes: int) -> bytes:
        sent = os.urandom(size_bytes)
        ctypes.memmove(host, sent, size_bytes)
        self._finish(device, "hipMemcpyHtoD", self._buffers[device], host, size_bytes)
        return sent

    def _read(self, device: int, host: int, size_bytes: int) -> bytes:
        ctypes.memset(host, 0, size_bytes)
        self._finish(device, "hipMemcpyDtoH", host, self._buffers[device], size_bytes)
        return ctypes.string_at(host, size_bytes)

    def download(self, device: int, host: int, size_bytes: int) -> tuple[bytes, bytes]:
        """The GPU makes the bytes itself, so that a broken upload is not blamed on this."""
        self._finish(device, "hipMemset", self._buffers[device], _FILL, size_bytes)
        return bytes([_FILL]) * size_bytes, self._read(device, host, size_bytes)

    def upload(self, device: int, host: int, size_bytes: int) -> tuple[bytes, bytes]:
        return self._write(device, host, size_bytes), self._read(device, host, size_bytes)

    def pass_on(self, source: int, target: int, size_bytes: int) -> tuple[bytes, bytes]:
        sent = self._write(source, self.pinned, size_bytes)
        self._finish(source, "hipMemcpyPeer", self._buffers[target], target, self._buffers[source], source, size_bytes)
        return sent, self._read(target, self.pinned, size_bytes)

    def pass_on_directly(self, source: int, target: int, size_bytes: int) -> tuple[bytes, bytes]:
        self._finish(source, "hipDeviceEnablePeerAccess", target, 0)
        try:
            return self.pass_on(source, target, size_bytes)
        finally:
            self._finish(source, "hipDeviceDisablePeerAccess", target)


def _say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _try(route: _Route, name: str, *, is_peer: bool = False) -> None:
    _say(route=name, is_peer=is_peer)
    for size_bytes in _SIZES_BYTES:
        try:
            sent, arrived = route(size_bytes)
        except _Refused as refusal:
            return _say(problem=str(refusal))
        if sent != arrived:
            return _say(problem=f"{sum(map(int.__ne__, sent, arrived)):,} of {size_bytes:,} bytes were wrong")
    return None


def _try_all(gpus: _Gpus) -> None:
    for device in gpus.devices:
        for kind, host in (("pageable", gpus.pageable), ("pinned", gpus.pinned)):
            _try(partial(gpus.download, device, host), f"GPU {device} to {kind} memory")
            _try(partial(gpus.upload, device, host), f"{kind} memory to GPU {device} and back")
    for source, target in permutations(gpus.devices, 2):
        name = f"GPU {source} to GPU {target}"
        _try(partial(gpus.pass_on, source, target), name, is_peer=True)
        if gpus.call("hipDeviceCanAccessPeer", source, target):
            _try(partial(gpus.pass_on_directly, source, target), f"{name} with peer access", is_peer=True)


if __name__ == "__main__":
    try:
        _try_all(_Gpus(import_module("hip").hip))
    except _Refused as refused:
        _say(problem=str(refused))
