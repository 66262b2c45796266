"""Opens the one GPU in CUDA_VISIBLE_DEVICES through CUDA's driver library, and prints the outcome as JSON.

It runs as a process of its own. CUDA reads that variable only once, shows a process one MIG instance at most, and may
hang or crash. The process's end also frees all that it took.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import sys
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from typing import Any, TypedDict

# From cuda.h, without the prefix CUDA_ERROR_.
OUT_OF_MEMORY, STUB_LIBRARY, DEVICE_UNAVAILABLE, NO_DEVICE, DEVICE_NOT_LICENSED = 2, 34, 46, 100, 102
ECC_UNCORRECTABLE, OPERATING_SYSTEM, UNKNOWN = 214, 304, 999
SYSTEM_NOT_READY, SYSTEM_DRIVER_MISMATCH, COMPAT_NOT_SUPPORTED_ON_DEVICE = 802, 803, 804
MPS_CONNECTION_FAILED, MPS_MAX_CLIENTS_REACHED, MPS_MAX_CONNECTIONS_REACHED = 805, 808, 809
_COMPUTE_MODE, _PROHIBITED, _EXCLUSIVE_PROCESS = 20, 2, 3
_NVML_INSUFFICIENT_SIZE = 7
_PATTERN = 0x52415921


class Outcome(TypedDict, total=False):
    # `opened`, `busy`, `prohibited`, `no library`, `hung` or `failed`.
    state: str
    error: str
    code: int


class _Refused(Exception):
    def __init__(self, text: str, code: int) -> None:
        super().__init__(text)
        self.code = code


class _Cuda:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")

    def __call__(self, function: str, *arguments: Any) -> None:
        if code := self._library[function](*arguments):
            name = c_char_p()
            self._library.cuGetErrorName(code, byref(name))
            raise _Refused(f"{function} gives {(name.value or b'an error').decode()} ({code})", code)


def _initialize(cuda: _Cuda, patience: float) -> None:
    """A fabric manager that has just started needs some seconds to set up its switches."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return cuda("cuInit", 0)
        except _Refused as refused:
            if refused.code != SYSTEM_NOT_READY or time.monotonic() >= deadline:
                raise
        time.sleep(1)


def _has_processes(cuda: _Cuda, device: c_int) -> bool:
    """Whether NVML knows of compute processes on the GPU, in or outside Ray. It does not tell for a MIG instance."""
    address, handle = ctypes.create_string_buffer(32), c_void_p()
    with contextlib.suppress(OSError, AttributeError, _Refused):
        cuda("cuDeviceGetPCIBusId", address, len(address), device)
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        if not nvml.nvmlInit_v2() and not nvml.nvmlDeviceGetHandleByPciBusId_v2(address, byref(handle)):
            code: int = nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle, byref(c_uint(0)), None)
            return code == _NVML_INSUFFICIENT_SIZE
    return False


def _use(cuda: _Cuda, device: c_int) -> Outcome:
    context, memory, word = c_void_p(), c_ulonglong(), c_uint()
    size = c_size_t(ctypes.sizeof(word))
    cuda("cuDevicePrimaryCtxRetain", byref(context), device)
    cuda("cuCtxSetCurrent", context)
    cuda("cuMemAlloc_v2", byref(memory), size)
    cuda("cuMemsetD32_v2", memory, c_uint(_PATTERN), c_size_t(1))
    cuda("cuMemcpyDtoH_v2", byref(word), memory, size)
    if word.value != _PATTERN:
        return {"state": "failed", "error": "its memory does not give back what was written to it"}
    return {"state": "opened"}


def _open(cuda: _Cuda, may_use: bool, patience: float) -> Outcome:
    device, mode = c_int(), c_int()
    _initialize(cuda, patience)
    cuda("cuDeviceGet", byref(device), 0)
    cuda("cuDeviceGetAttribute", byref(mode), _COMPUTE_MODE, device)
    if mode.value == _PROHIBITED:
        return {"state": "prohibited", "error": "its compute mode is Prohibited"}
    # A context takes hundreds of megabytes from a job, and in exclusive mode the whole GPU.
    if not may_use or _has_processes(cuda, device):
        return {"state": "busy"}
    try:
        return _use(cuda, device)
    except _Refused as refused:
        if refused.code == OUT_OF_MEMORY or (refused.code, mode.value) == (DEVICE_UNAVAILABLE, _EXCLUSIVE_PROCESS):
            return {"state": "busy"}
        raise


def check(may_use: bool, patience: float) -> Outcome:
    try:
        cuda = _Cuda()
    except OSError as error:
        return {"state": "no library", "error": str(error)}
    try:
        return _open(cuda, may_use, patience)
    except _Refused as refused:
        if refused.code in (MPS_MAX_CLIENTS_REACHED, MPS_MAX_CONNECTIONS_REACHED):
            return {"state": "busy"}
        return {"state": "failed", "error": str(refused), "code": refused.code}


if __name__ == "__main__":
    print("\n" + json.dumps(check(*json.loads(sys.argv[1]))), flush=True)
