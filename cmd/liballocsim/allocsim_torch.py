"""Make PyTorch allocate GPU memory with an allocsim policy, through liballocsim.so.

    import allocsim_torch
    allocsim_torch.install("tlsf")  # before the first CUDA tensor
    ...
    print(allocsim_torch.stats())
"""

import ctypes
import json
import os
import warnings
from pathlib import Path
from typing import NoReturn

import torch

_library: ctypes.CDLL | None = None


def install(spec: str, limit: int | str | None = None, library: str | os.PathLike[str] | None = None) -> None:
    """Serve every CUDA tensor of this process with the policy `spec`, such as "buddy:min_block_size=1KiB".

    `limit` caps what the policy holds on each GPU: bytes, or a size such as "20GiB".
    `library` is the path of liballocsim.so, if it is not beside this file.
    """
    global _library
    path = Path(library or Path(__file__).with_name("liballocsim.so")).resolve()
    if not path.exists():
        raise RuntimeError(f"allocsim: {path} is missing: build it with go build -buildmode=c-shared ./cmd/liballocsim")
    if torch.cuda.is_initialized():
        raise RuntimeError("allocsim: PyTorch has started its allocator already: call install before any use of CUDA")
    loaded = ctypes.CDLL(str(path))
    loaded.allocsim_install.restype = loaded.allocsim_stats.restype = ctypes.c_char_p
    c10 = Path(torch.__file__).with_name("lib") / "libc10_cuda.so"
    if error := loaded.allocsim_install(spec.encode(), b"" if limit is None else str(limit).encode(), bytes(c10)):
        raise RuntimeError(error.decode(errors="replace"))

    def address(name: str) -> int | None:
        return ctypes.cast(loaded[name], ctypes.c_void_p).value

    allocator = torch.cuda.memory.CUDAPluggableAllocator(str(path), "allocsim_alloc", "allocsim_free")
    hooks = allocator.allocator()
    hooks.set_record_stream_fn(address("allocsim_record_stream"))
    hooks.set_reset_fn(address("allocsim_empty_cache"))
    hooks.set_memory_fraction_fn(address("allocsim_set_fraction"))
    hooks.set_begin_allocate_to_pool(address("allocsim_begin_pool"))
    torch.cuda.memory.change_current_allocator(allocator)
    _library = loaded

    # PyTorch has no hooks for the rest, and would fail with a message that does not name the cause.
    torch._C._cuda_memoryStats = _torch_stats
    torch._C._cuda_resetPeakMemoryStats = lambda device: loaded.allocsim_reset_peaks(device)  # Dynamo hashes it.
    torch.cuda.CUDAGraph.__new__ = _refuse_graph
    _keep_cudnn_benchmark_off()


def stats(device: int | None = None) -> dict[str, int | None]:
    """Return PJRT's memory statistics for a GPU, by default the current one. None means "does not apply"."""
    return {key: value for key, value in _all_stats(device).items() if not key.startswith("recent_")}


def _all_stats(device: int | None) -> dict[str, int | None]:
    if _library is None:
        raise RuntimeError("allocsim: no policy is installed")
    if device is None:
        device = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    if (text := _library.allocsim_stats(device)) is None:
        raise RuntimeError("allocsim: a forked process has no statistics")
    return json.loads(text)


def _torch_stats(device: int) -> dict[str, object]:
    """What memory_allocated, memory_reserved and their maxima read."""
    s = _all_stats(device)
    return {
        "allocated_bytes": {"all": {"current": s["bytes_in_use"], "peak": s["recent_peak_bytes_in_use"]}},
        "reserved_bytes": {"all": {"current": s["pool_bytes"], "peak": s["recent_peak_pool_bytes"]}},
    }


def _refuse_graph(*_args: object, **_kwargs: object) -> NoReturn:
    """Refuse before a capture begins, since one that fails midway leaves streams and generators unusable."""
    raise RuntimeError("allocsim: CUDA graphs are not supported: a graph goes on using memory that the policy would give to others")


def _keep_cudnn_benchmark_off() -> None:
    def refuse(_module: object, wanted: bool) -> None:
        if wanted:
            warnings.warn("allocsim: cudnn.benchmark stays off, since PyTorch cannot run it with another allocator", stacklevel=2)

    cudnn = torch.backends.cudnn
    refuse(cudnn, cudnn.benchmark)
    cudnn.benchmark = False
    type(cudnn).benchmark = property(lambda _: False, refuse)
