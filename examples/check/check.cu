// Checks each example kernel against the CPU twice: as linked from the library, and from the embedded PTX.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "launchers.h"
#include "shapes.h"

extern "C" {
__global__ void reduce_sum(const float*, int, float*);
__global__ void matmul(const float*, const float*, float*, int, int, int);
__global__ void normalize_vector(float*, int, float*);
__global__ void sort_rows(float*);
__global__ void wgmma_matmul(const float*, const float*, float*, int, int);
}

namespace {

using Floats = std::vector<float>;

// The driver's statuses have the numbers of the runtime's.
void must(int status) {
  if (!status) return;
  std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(static_cast<cudaError_t>(status)));
  std::exit(2);
}

struct OnDevice {
  float* data = nullptr;
  size_t count;

  explicit OnDevice(const Floats& values) : count(values.size()) {
    must(cudaMalloc(&data, count * sizeof(float)));
    must(cudaMemcpy(data, values.data(), count * sizeof(float), cudaMemcpyHostToDevice));
  }
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() { cudaFree(data); }

  bool holds(const Floats& expected) const {
    Floats found(count);
    must(cudaMemcpy(found.data(), data, count * sizeof(float), cudaMemcpyDeviceToHost));
    const auto close = [](float x, float y) { return std::fabs(x - y) <= 1e-5f * std::fabs(y); };
    return std::equal(found.begin(), found.end(), expected.begin(), expected.end(), close);
  }
};

// Small whole numbers, so that sums are exact in any order, and in half precision.
Floats numbers(int count, unsigned seed) {
  Floats values(count);
  for (float& value : values) value = static_cast<float>((seed = seed * 1664525u + 1013904223u) >> 28) - 7.0f;
  return values;
}

Floats product(const Floats& a, const Floats& b, int m, int n, int k) {
  Floats c(m * n);
  for (int row = 0; row < m; ++row)
    for (int depth = 0; depth < k; ++depth)
      for (int column = 0; column < n; ++column) c[row * n + column] += a[row * k + depth] * b[depth * n + column];
  return c;
}

template <class Launch>
bool check_reduce(Launch launch) {
  const int count = 100003;
  const Floats values = numbers(count, 1);
  OnDevice input(values), total(Floats(1));
  launch(32, 256, input.data, count, total.data);
  return total.holds({std::accumulate(values.begin(), values.end(), 0.0f)});
}

template <class Launch>
bool check_matmul(Launch launch) {
  const int m = 130, n = 70, k = 50;
  const Floats a = numbers(m * k, 2), b = numbers(k * n, 3);
  OnDevice left(a), right(b), result(Floats(m * n));
  const dim3 grid((n + kMatmulTile - 1) / kMatmulTile, (m + kMatmulTile - 1) / kMatmulTile);
  launch(grid, dim3(kMatmulThreads, kMatmulThreads), left.data, right.data, result.data, m, n, k);
  return result.holds(product(a, b, m, n, k));
}

// Launchers make no cooperative launch, so this one is checked from the library alone.
bool check_normalize() {
  int count = 50000;
  const int blocks = 8;
  Floats values = numbers(count, 4);
  OnDevice vector(values), partial{Floats(blocks)};
  void* arguments[] = {&vector.data, &count, &partial.data};
  must(cudaLaunchCooperativeKernel(normalize_vector, blocks, 128, arguments, 0, nullptr));
  const double length = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  for (float& value : values) value = static_cast<float>(value / length);
  return vector.holds(values);
}

template <class Launch>
bool check_sort(Launch launch) {
  const int rows = 5, width = kSortThreads * kSortItems;
  Floats values = numbers(rows * width, 5);
  OnDevice keys(values);
  launch(rows, kSortThreads, keys.data);
  for (auto row = values.begin(); row != values.end(); row += width) std::sort(row, row + width);
  return keys.holds(values);
}

template <class Launch>
bool check_wgmma(Launch launch) {
  const int m = 2 * kWgmmaM, n = 3 * kWgmmaN, k = 4 * kWgmmaK;
  const Floats a = numbers(m * k, 6), b = numbers(k * n, 7);
  OnDevice left(a), right(b), result(Floats(m * n));
  launch(dim3(n / kWgmmaN, m / kWgmmaM), kWarpgroupThreads, left.data, right.data, result.data, n, k);
  return result.holds(product(a, b, m, n, k));
}

bool report(const char* kernel, const char* from, bool is_right) {
  std::printf("%-17s from the %s: %s\n", kernel, from, is_right ? "right" : "WRONG");
  return is_right;
}

}  // namespace

#define CHECK(module, kernel, check)                                                                 \
  report(#kernel, "library", check([](dim3 grid, dim3 block, auto... arguments) {                    \
           kernel<<<grid, block>>>(arguments...);                                                    \
           must(cudaGetLastError());                                                                 \
         })) &                                                                                       \
      report(#kernel, "PTX", check([](dim3 grid, dim3 block, auto... arguments) {                    \
               const launchers_launch on = {{grid.x, grid.y, 1}, {block.x, block.y, 1}, 0, nullptr}; \
               must(launchers_##module##_launch_##kernel(on, arguments...));                         \
             }))

int main() {
  bool right = CHECK(reduce, reduce_sum, check_reduce);
  right &= CHECK(matmul, matmul, check_matmul);
  right &= report("normalize_vector", "library", check_normalize());
  right &= CHECK(sort, sort_rows, check_sort);
#if HAS_HOPPER_KERNELS
  right &= CHECK(wgmma_sm90, wgmma_matmul, check_wgmma);
#endif
  return right ? 0 : 1;
}
