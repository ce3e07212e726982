// The lattice kernels' jobs. They compute in float32 or float64, and nothing is empty.
//
// An entry is one corner of one point: (image * corners + corner) * points + point. Vertices are
// numbered by their first entry, so each remainder of each image owns a run of them.
#pragma once

#include <algorithm>
#include <functional>

#include "core/common/backend.h"
#include "core/lattice/embedding.h"

namespace torch_gradops::lattice {

struct Features {
  const void* data;  // [batch, dimensions, points]
  Dtype dtype;
  int batch;
  int points;
  int dimensions;
  Scales scales;
};

// The arrays whose size is known only once the vertices are counted.
struct VertexTables {
  int* neighbors;  // [corners, vertices, 2]: one step back and on along each axis, or -1
  int* starts;     // [vertices + 1]: where each vertex's entries begin in `order`
};

struct Build {
  Features features;
  int* vertices;  // [entries]
  int* order;     // [entries], sorted by vertex. The CPU skips this and `starts` if it is null.
  // Given the number of vertices. Never called if a feature is NaN or past kLargestFeature.
  std::function<VertexTables(int)> allocate;
  backend::Scratch* scratch;
};
GRADOPS_DECLARE_KERNEL(Build);

// The corners' weights are piecewise linear in the features.
struct Weigh {
  enum class Mode : uint8_t {
    kWeights,   // features -> weights
    kTangent,   // a change of the features -> that of the weights
    kGradient,  // the weights' gradient -> the features'
  };
  Features features;
  Mode mode;
  const void* input;  // [batch, dimensions or corners, points]
  void* output;
};
GRADOPS_DECLARE_KERNEL(Weigh);

// Does a Weigh job for the lanes whose values read(array, count, index) and write(...) reach.
template <typename Lanes, int kFixed, typename Real, typename Read, typename Write>
GRADOPS_HOST_DEVICE void weigh_lanes(const Weigh& job, const Read& read, const Write& write) {
  const int d = job.features.dimensions;
  const auto* features = static_cast<const Real*>(job.features.data);
  const auto* input = static_cast<const Real*>(job.input);
  auto* output = static_cast<Real*>(job.output);
  const Simplex<Lanes, kFixed> simplex(d, job.features.scales,
                                       [&](int j) { return read(features, d, j); });
  if (job.mode == Weigh::Mode::kGradient) {
    simplex.template feature_gradient<Real>([&](int k) { return read(input, d + 1, k); },
                                            [&](int j, auto value) { write(output, d, j, value); });
  } else {
    simplex.template weights<Real>(
        job.mode == Weigh::Mode::kTangent, [&](int j) { return read(input, d, j); },
        [&](int k, auto value) { write(output, d + 1, k, value); });
  }
}

// A built lattice, or the part that belongs to a run of its images. Users can alter these arrays,
// so every index read from them is clamped.
struct Graph {
  int corners;
  int first;  // this part's vertices are [first, first + count)
  int count;
  const int* vertices;   // from this part's first entry
  const int* neighbors;  // from this part's first vertex
  int64_t axis_stride;   // of `neighbors`
  const int* order;      // on CUDA, which takes only whole lattices
  const int* starts;

  // Row `count` holds zeros, and stands for every missing vertex.
  GRADOPS_HOST_DEVICE int64_t row_of(int vertex) const {
    const auto last = static_cast<unsigned>(count);
    return std::min(static_cast<unsigned>(vertex) - static_cast<unsigned>(first), last);
  }
};

struct Shape {
  Dtype dtype;
  int batch;
  int points;
  int64_t channels;
  bool pairs;  // whether a row is just two numbers, which only the CPU takes

  // A vertex's channels form a row, padded with zeros to whole vectors.
  GRADOPS_HOST_DEVICE int64_t pitch() const {
    return round_up<int64_t>(channels, pairs ? 2 : channels <= 4 ? 4 : channels <= 64 ? 8 : 32);
  }
};

// Values on the points: planar if point_stride is 1, else with the channels innermost.
struct Field {
  void* data = nullptr;
  int64_t image_stride = 0, channel_stride = 0, point_stride = 0;

  template <typename Real>
  GRADOPS_HOST_DEVICE Real* at(int64_t image, int64_t channel, int64_t point) const {
    return static_cast<Real*>(data) + image * image_stride + channel * channel_stride +
           point * point_stride;
  }
  GRADOPS_HOST_DEVICE bool planar() const { return point_stride == 1; }
};

// One lattice's part in a job.
struct Term {
  Graph graph;
  void* weights;  // [batch, corners, points]
  void* rows;     // [graph.count + 1, pitch]
};

// A CRF's two lattices share each pass over the points.
struct Terms {
  int count;
  Term of[2];

  int corners() const {
    int total = 0;
    for (int i = 0; i < count; ++i) total += of[i].graph.corners;
    return total;
  }
};

// rows[vertex] = the sum over its entries of weight * values[point], in a fixed order.
struct Splat {
  Shape shape;
  Field values;
  Terms terms;
  backend::Scratch* scratch;
};
GRADOPS_DECLARE_KERNEL(Splat);

// One axis of the blur: output = gain * (input + (the two neighbours) / 2).
struct Blur {
  Shape shape;
  Graph graph;
  int axis;
  double gain;
  const void* channel_gains;  // [pitch] further factors, or null
  const void* input;
  void* output;
  const int* chains;  // from TraceChains, or null. With them the CPU blurs `output` in place.
};
GRADOPS_DECLARE_KERNEL(Blur);

// Lists the vertices line by line along each axis. Blurring in that order touches each row once and
// skips lone vertices, which repays the listing where rows outgrow the cache and are blurred often.
struct TraceChains {
  Graph graph;
  bool reverse;  // whether the blurs start from the last axis
  // [corners, chain_room]: a length, then chains of rows with the zero row around each
  int* chains;
};
GRADOPS_DECLARE_CPU_KERNEL(TraceChains);

inline int64_t chain_room(int64_t vertices) { return 2 * vertices + 2; }

// sum[point] = addend[point] + the sum over the terms and corners of weight * rows[vertex].
struct Slice {
  enum class Finish : uint8_t {
    kNone,
    kSoftmax,          // over the channels; zeros where every one is minus infinity
    kSoftmaxGradient,  // of the logits, where sum is that of `probabilities`
  };
  Shape shape;
  Terms terms;
  Field output;  // may be null
  Finish finish = Finish::kNone;
  // These may be null too. On the CPU they are planar, and so is `output` if one is given.
  Field addend{};
  Field probabilities{};
  Field total{};  // the output is also added to this
};
GRADOPS_DECLARE_KERNEL(Slice);

// A Slice with planar fields, whose result is splatted while it is still in cache.
struct SliceAndSplat {
  Slice slice;
  Terms onto;
};
GRADOPS_DECLARE_CPU_KERNEL(SliceAndSplat);

// A softmax keeps all of a point's channels in a CUDA block's shared memory.
inline constexpr int64_t kMostLabels = 4096;

// The gradient of Slice's weights: term.weights[entry] (+)= dot(values[point], rows[vertex]).
struct Correlate {
  Shape shape;
  Field values;
  Term term;
  bool accumulate;
};
GRADOPS_DECLARE_KERNEL(Correlate);

// output = input * matrix, over rows. CUDA leaves this and its gradient to cuBLAS.
struct Mix {
  Shape shape;
  int64_t rows;
  const void* input;
  const void* matrix;  // [pitch, pitch]
  void* output;
};
GRADOPS_DECLARE_CPU_KERNEL(Mix);

// output = transpose(grad) * input, which is [channels, pitch].
struct MixGradient {
  Shape shape;
  int64_t rows;
  const void* grad;
  const void* input;
  void* output;
};
GRADOPS_DECLARE_CPU_KERNEL(MixGradient);

// Calls body(std::type_identity<Real>).
template <typename Body>
void with_real(Dtype dtype, const Body& body) {
  dtype == Dtype::kFloat64 ? body(std::type_identity<double>{}) : body(std::type_identity<float>{});
}

}  // namespace torch_gradops::lattice
