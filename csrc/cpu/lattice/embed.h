// Runs the shared embedding on a vector of points at a time.
#pragma once

#include <cstring>

#include "core/lattice/jobs.h"
#include "cpu/common/parallel.h"
#include "cpu/common/simd.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

// The compiler's own vectors take the operators of scalars, `?:` included, which at::vec's do not.
struct PointLanes {
#if defined(CPU_CAPABILITY_AVX512) || defined(CPU_CAPABILITY_AVX2)
  static constexpr int kCount = kLanes<float>;
#else
  static constexpr int kCount = 4;
#endif
  template <typename T>
  using Of = Native<T, kCount>;

  template <typename T, typename From>
  static Of<T> cast(const From& value) {
    return __builtin_convertvector(value, Of<T>);
  }
};

// Up to one vector of consecutive points, in arrays of shape [batch, planes, points].
struct PointRun {
  int64_t image, first, points;
  int count;

  template <typename T>
  PointLanes::Of<T> read(const T* array, int planes, int plane) const {
    PointLanes::Of<T> values{};
    copy<T>(&values, array + (image * planes + plane) * points + first);
    return values;
  }

  template <typename T>
  void write(T* array, int planes, int plane, const PointLanes::Of<T>& values) const {
    copy<T>(array + (image * planes + plane) * points + first, &values);
  }

 private:
  template <typename T>
  void copy(void* to, const void* from) const {
    count == PointLanes::kCount ? std::memcpy(to, from, PointLanes::kCount * sizeof(T))
                                : std::memcpy(to, from, count * sizeof(T));
  }
};

// Calls body.operator()<Real, kFixed>(). The two lattices of a colour image stay in registers.
template <typename Body>
void with_features(const lattice::Features& features, const Body& body) {
  if (features.dtype == Dtype::kFloat64) return body.template operator()<double, 0>();
  if (features.dimensions == 2) return body.template operator()<float, 2>();
  if (features.dimensions == 5) return body.template operator()<float, 5>();
  body.template operator()<float, 0>();
}

// Calls body(for_each_run) once per thread; for_each_run(f) calls f(PointRun) on its share.
template <typename Body>
void share_points(const lattice::Features& features, const Body& body) {
  const int64_t points = features.points, runs = ceil_div<int64_t>(points, PointLanes::kCount);
  const int64_t threads = threads_for(8 * features.batch * points * features.dimensions);
  parallel_for(features.batch * runs, threads, [&](int64_t begin, int64_t end) {
    body([&](const auto& visit) {
      PointRun run{begin / runs, begin % runs * PointLanes::kCount, points, 0};
      for (int64_t index = begin; index < end; ++index) {
        run.count = static_cast<int>(std::min<int64_t>(PointLanes::kCount, points - run.first));
        visit(run);
        run.first += run.count;
        if (run.first == points) run.first = 0, ++run.image;
      }
    });
  });
}

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY
