"""Do what a job does to liballocsim.so, with stand-ins for PyTorch and the driver. The argument holds the libraries."""

import ctypes
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace
from unittest import TestCase, mock

MIB = 2**20
folder, check = Path(sys.argv[1]), TestCase()
if not (folder / "lib").exists():
    (folder / "lib").symlink_to(folder)
torch = sys.modules["torch"] = mock.MagicMock(__file__=str(folder / "__init__.py"))
torch.cuda = mock.Mock(is_initialized=lambda: False, CUDAGraph=type("CUDAGraph", (), {}))
torch.backends = SimpleNamespace(cudnn=type("cudnn", (), {"benchmark": False})())
allocsim_torch = __import__("allocsim_torch")

allocsim_torch.install("own", limit="64MiB", library=folder / "liballocsim.so")
with check.assertRaisesRegex(RuntimeError, "own is installed already"):
    allocsim_torch.install("tlsf", library=folder / "liballocsim.so")
library, c10 = ctypes.CDLL(str(folder / "liballocsim.so")), ctypes.CDLL(str(folder / "libc10_cuda.so"))
c10.call.restype = c_void_p


def call(hook: object, size: int = 0, stream: int | None = 0) -> int:
    error = ctypes.create_string_buffer(1024)
    address = c10.call(hook, c_size_t(size), c_void_p(stream), error)
    if error.value:
        raise RuntimeError(error.value.decode())
    return address


def use(size: int) -> None:
    address = call(library.allocsim_alloc, size)
    ctypes.memset(address, 1, size)
    library.allocsim_free(c_void_p(address), c_size_t(size), 0, None)


kept = call(library.allocsim_alloc, 32 * MIB)
check.assertIsNone(call(library.allocsim_alloc, 0))
with check.assertRaisesRegex(RuntimeError, "^OutOfMemoryError: CUDA out of memory. Tried to allocate 40 MiB.*limit of 64 MiB"):
    use(40 * MIB)
with ThreadPoolExecutor(4) as threads:
    list(threads.map(use, [1000] * 200))
stats = allocsim_torch.stats()
check.assertEqual((len(stats), stats["num_allocs"], stats["bytes_in_use"], stats["bytes_limit"]), (11, 201, 32 * MIB, 64 * MIB))
torch._C._cuda_resetPeakMemoryStats(0)
check.assertEqual(torch._C._cuda_memoryStats(0)["reserved_bytes"]["all"], {"current": 32 * MIB, "peak": 32 * MIB})

# A forked worker may drop tensors, but cannot make them.
if os.fork() == 0:
    library.allocsim_free(c_void_p(kept), c_size_t(32 * MIB), 0, None)
    with check.assertRaisesRegex(RuntimeError, "^RuntimeError: allocsim: a forked process"):
        use(1)
    os._exit(0)
check.assertEqual(os.wait()[1], 0)

signal.signal(signal.SIGINT, signal.default_int_handler)
with check.assertRaises(KeyboardInterrupt):
    threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()
    while True:
        allocsim_torch.stats()

# Graphs are refused when they are made, when PyTorch begins their pool, and when a stream is found capturing.
with check.assertRaisesRegex(RuntimeError, "CUDA graphs are not supported"):
    torch.cuda.CUDAGraph()
with check.assertRaisesRegex(RuntimeError, "^RuntimeError: allocsim: CUDA graphs and memory pools"):
    call(library.allocsim_begin_pool)
driver, context, stream = ctypes.CDLL(os.environ["ALLOCSIM_CUDA_DRIVER"]), c_void_p(), c_void_p()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxPushCurrent_v2(context)
driver.cuStreamCreate(ctypes.byref(stream), 1)
driver.cuStreamBeginCapture_v2(stream, 0)
with check.assertRaisesRegex(RuntimeError, "CUDA graphs and memory pools"):
    call(library.allocsim_alloc, 1, stream.value)
use(MIB)
print("ok")
