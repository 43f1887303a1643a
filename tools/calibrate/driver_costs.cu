// Times the CUDA driver's memory calls by size, and prints CSV for `simulate calibrate`.
// It needs the GPU to itself for about a minute.
//
//   nvcc -O2 -std=c++17 driver_costs.cu -lcuda -o driver_costs && ./driver_costs > costs.csv
#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#define OK(call)                                         \
  do {                                                   \
    if (int error = (int)(call)) {                       \
      fprintf(stderr, "%s: error %d\n", #call, error);   \
      exit(1);                                           \
    }                                                    \
  } while (0)

namespace {

constexpr size_t MiB = 1 << 20, GiB = 1 << 30;

std::map<std::pair<std::string, size_t>, std::vector<double>> samples;

template <class F>
void timed(const std::string& op, size_t bytes, F call) {
  auto start = std::chrono::steady_clock::now();
  call();
  std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
  samples[{op, bytes}].push_back(taken.count());
}

// settle lets the driver finish what earlier frees left it to do.
void settle() {
  OK(cudaDeviceSynchronize());
  auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(30);
  while (std::chrono::steady_clock::now() < until) {}
}

// Times regions of one size as a pool grows, as it replaces them one by one, and as it shrinks.
void time_regions(size_t size, size_t budget) {
  std::vector<void*> held(std::min<size_t>(16, budget / size));
  settle();
  for (auto& p : held) timed("cudaMalloc", size, [&] { OK(cudaMalloc(&p, size)); });
  for (auto p : held) OK(cudaMemset(p, 1, size));
  OK(cudaDeviceSynchronize());
  for (auto& p : held)
    timed("cudaFree_then_cudaMalloc", size, [&] {
      OK(cudaFree(p));
      OK(cudaMalloc(&p, size));
    });
  for (auto p : held) OK(cudaMemset(p, 1, size));
  settle();
  for (auto p : held) timed("cudaFree", size, [&] { OK(cudaFree(p)); });
}

CUmemAllocationProp page_properties(bool shareable) {
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  if (shareable) {
    int rdma = 0;
    OK(cuDeviceGetAttribute(&rdma, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0));
    properties.allocFlags.gpuDirectRDMACapable = rdma != 0;
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  }
  return properties;
}

// Times the life of a run of pages at base.
void time_pages(const std::string& tag, CUdeviceptr base, size_t page, size_t pages, bool shareable) {
  CUmemAllocationProp properties = page_properties(shareable);
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  std::vector<CUmemGenericAllocationHandle> handles(pages);
  size_t size = page * pages;
  timed("cuMemCreate" + tag, size, [&] {
    for (auto& handle : handles) OK(cuMemCreate(&handle, page, &properties, 0));
  });
  timed("cuMemMap" + tag, size, [&] {
    for (size_t i = 0; i < pages; i++) OK(cuMemMap(base + i * page, page, 0, handles[i], 0));
  });
  timed("cuMemSetAccess" + tag, size, [&] { OK(cuMemSetAccess(base, size, &access, 1)); });
  OK(cudaMemset((void*)base, 1, size));
  OK(cudaDeviceSynchronize());
  timed("cuMemUnmap" + tag, size, [&] {
    for (size_t i = 0; i < pages; i++) OK(cuMemUnmap(base + i * page, page));
  });
  timed("cuMemRelease" + tag, size, [&] {
    for (auto handle : handles) OK(cuMemRelease(handle));
  });
}

void time_virtual_memory(size_t budget) {
  for (size_t size = 2 * MiB; size <= 1024 * GiB; size *= 8) {
    CUdeviceptr base;
    timed("cuMemAddressReserve", size, [&] { OK(cuMemAddressReserve(&base, size, 0, 0, 0)); });
    OK(cuMemAddressFree(base, size));
  }
  CUdeviceptr base;
  OK(cuMemAddressReserve(&base, 8 * GiB, 0, 0, 0));
  for (bool shareable : {false, true})
    for (size_t page : {2 * MiB, 20 * MiB, 128 * MiB})
      for (size_t pages : {1, 8, 64})
        for (int round = 0; round < 3 && page * pages <= budget; round++)
          time_pages("/page=" + std::to_string(page / MiB) + "MiB" + (shareable ? "/shareable" : ""), base, page, pages, shareable);
  OK(cuMemAddressFree(base, 8 * GiB));
}

void time_copies(size_t budget) {
  size_t length = 4 * GiB;
  while (2 * length > budget) length /= 4;
  const size_t host_length = std::min(length, GiB);
  char *from, *to, *host;
  OK(cudaMalloc(&from, length));
  OK(cudaMalloc(&to, length));
  OK(cudaMallocHost(&host, host_length));
  // Random data, since some memories compress.
  for (size_t i = 0; i < host_length; i += sizeof(int)) *(int*)(host + i) = rand();
  for (size_t at = 0; at < length; at += host_length) OK(cudaMemcpy(from + at, host, host_length, cudaMemcpyDefault));
  auto copy = [](void* target, void* source, size_t size) {
    OK(cudaMemcpyAsync(target, source, size, cudaMemcpyDefault));
    OK(cudaDeviceSynchronize());
  };
  for (size_t size = 4096; size <= length; size *= 4)
    for (size_t round = 0; round < 21; round++) {
      size_t at = round * size % length;  // a new place each time, to miss the cache
      timed("copy_device_to_device_synced", size, [&] { copy(to + at, from + at, size); });
      if (size > host_length) continue;
      timed("copy_host_to_device_synced", size, [&] { copy(to, host, size); });
      timed("copy_device_to_host_synced", size, [&] { copy(host, from, size); });
    }
}

void print_samples() {
  puts("op,bytes,samples,p10_ns,median_ns,p90_ns,mean_ns");
  for (auto& [key, times] : samples) {
    std::sort(times.begin(), times.end());
    size_t n = times.size();
    printf("%s,%zu,%zu,%.0f,%.0f,%.0f,%.0f\n", key.first.c_str(), key.second, n, times[n / 10], times[n / 2],
           times[n * 9 / 10], std::accumulate(times.begin(), times.end(), 0.0) / n);
  }
}

}  // namespace

int main() {
  size_t available, total;
  OK(cudaMemGetInfo(&available, &total));
  const size_t budget = std::min(48 * GiB, available / 2);

  // Every round visits every size, so that a slow spell of the machine does not bend the curves.
  for (int round = 0; round < 15; round++) {
    for (size_t size = 2 * MiB; size <= std::min(16 * GiB, budget); size *= 2) time_regions(size, budget);
    settle();
    time_virtual_memory(budget);
  }
  time_copies(budget);
  for (int round = 0; round < 101; round++) timed("cudaDeviceSynchronize_idle", 0, [] { OK(cudaDeviceSynchronize()); });
  print_samples();
}
