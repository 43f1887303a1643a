"""What a real job does to its allocator, on a real GPU: PYTHONPATH=cmd/liballocsim SPEC=tlsf pytest job_test.py"""

import os
import signal
import threading

import allocsim_torch
import pytest
import torch

GIB = 2**30
SLOW = 200_000_000  # cycles, about 0.1 s
allocsim_torch.install(os.environ.get("SPEC", "tlsf"), limit="4GiB")


def block(size: int, value: int = 0) -> torch.Tensor:
    return torch.full((size,), value, dtype=torch.uint8, device="cuda")


def test_out_of_memory_is_caught_and_the_job_goes_on() -> None:
    kept = block(GIB, 7)
    with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory. Tried to allocate 4 GiB"):
        block(4 * GIB)
    assert block(GIB, 1).max() == 1 and kept.min() == 7


def test_out_of_memory_in_the_backward_thread() -> None:
    x = torch.ones(8, device="cuda", requires_grad=True)
    y = x * 2
    y.register_hook(lambda gradient: gradient + block(8 * GIB)[0])
    with pytest.raises(torch.OutOfMemoryError):
        y.sum().backward()
    (x * 3).sum().backward()
    assert x.grad.sum() == 24


@pytest.mark.parametrize("old, new", [(0, 1), (1, 0), (1, 2)])
def test_reuse_on_another_stream_waits(old: int, new: int) -> None:
    streams = [torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.Stream()]
    copy = block(GIB // 4)
    torch.cuda.synchronize()
    with torch.cuda.stream(streams[old]):
        x = block(GIB // 4, 1)
        torch.cuda._sleep(SLOW)
        copy.copy_(x)
        del x
    with torch.cuda.stream(streams[new]):
        block(GIB // 4, 2)
    torch.cuda.synchronize()
    assert copy.max() == 1


def test_record_stream_holds_a_block() -> None:
    side, copy, x = torch.cuda.Stream(), block(GIB // 4), block(GIB // 4, 1)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW)
        copy.copy_(x)
    x.record_stream(side)
    del x
    block(GIB // 4, 2)
    torch.cuda.synchronize()
    assert copy.max() == 1


def test_empty_cache_and_statistics() -> None:
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    block(2 * GIB)
    assert torch.cuda.max_memory_allocated() >= before + 2 * GIB and torch.cuda.memory_allocated() == before
    held = allocsim_torch.stats()["pool_bytes"]
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < held and allocsim_torch.stats()["bytes_limit"] == 4 * GIB


def test_forked_loader_workers() -> None:
    total = torch.zeros(1, device="cuda")
    for _ in range(2):
        for batch in torch.utils.data.DataLoader(torch.arange(1000.0), batch_size=10, num_workers=4, pin_memory=True):
            total += batch.cuda(non_blocking=True).sum()
    assert total == 999000


def test_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            block(1000)
    assert block(1000, 3).min() == 3


def test_graphs_and_pools_are_refused() -> None:
    with pytest.raises(RuntimeError, match="CUDA graphs are not supported"):
        torch.cuda.CUDAGraph()
    with pytest.raises(RuntimeError, match="memory pools are not supported"):
        torch._C._cuda_beginAllocateToPool(0, (0, 1))
    assert torch.randn(100, device="cuda").isfinite().all()


def test_cudnn_benchmark_stays_off() -> None:
    with pytest.warns(UserWarning, match="stays off"):
        torch.backends.cudnn.benchmark = True
    assert torch.nn.Conv2d(3, 8, 3).cuda()(torch.ones(2, 3, 32, 32, device="cuda")).isfinite().all()
