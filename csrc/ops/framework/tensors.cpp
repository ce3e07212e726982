#include "ops/framework/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace torch_gradops {
namespace {

// Large results often come fresh from the system, and faulting one in by 4 KiB pages takes several
// times as long as computing it. Every byte is about to be written, so huge pages waste nothing.
void prefer_huge_pages([[maybe_unused]] const at::Tensor& tensor) {
#ifdef __linux__
  constexpr size_t kPage = size_t{2} << 20;
  void* start = tensor.mutable_data_ptr();
  size_t bytes = tensor.nbytes();
  if (bytes >= 2 * kPage && std::align(kPage, kPage, start, bytes) != nullptr) {
    madvise(start, bytes / kPage * kPage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace

DataFormat DataFormat::parse(std::string_view op, std::string_view name, int rank) {
  const DataFormat first = planar(rank), last{.channels = rank + 1, .first_side = 1, .rank = rank};
  if (name == first.name()) return first;
  TORCH_CHECK_VALUE(name == last.name(), op, ": data_format must be \"", first.name(), "\" or \"",
                    last.name(), "\", got \"", name, "\"");
  return last;
}

const char* DataFormat::name() const {
  constexpr std::array kFirst{"NCW", "NCHW", "NCDHW"}, kLast{"NWC", "NHWC", "NDHWC"};
  return (channels_first() ? kFirst : kLast)[rank - 1];
}

Dtype kernel_dtype(std::string_view op, std::string_view argument, at::ScalarType type) {
  if (type == at::kFloat) return Dtype::kFloat32;
  if (type == at::kDouble) return Dtype::kFloat64;
  if (type == at::kHalf) return Dtype::kFloat16;
  TORCH_CHECK_TYPE(type == at::kBFloat16, op, ": ", argument,
                   " must be float32, float64, float16 or bfloat16, got ", type);
  return Dtype::kBFloat16;
}

double known_elements(c10::SymIntArrayRef shape) {
  double count = 1;
  for (const c10::SymInt& size : shape)
    count *= std::max<int64_t>(size.maybe_as_int().value_or(1), 1);
  return count;
}

void check_elements(std::string_view op, std::string_view name, c10::SymIntArrayRef shape) {
  TORCH_CHECK_VALUE(known_elements(shape) < kElementLimit, op, ": ", name,
                    " must have fewer than 2^57 elements, got shape ", shape);
}

at::Tensor new_result(const at::Tensor& like, c10::SymIntArrayRef shape, at::ScalarType type,
                      at::MemoryFormat format) {
  if (!like.is_cpu()) return at::empty_symint(shape, like.options().dtype(type), format);
  at::Tensor result = at::detail::empty_cpu(C10_AS_INTARRAYREF_SLOW(shape), type, false, format);
  prefer_huge_pages(result);
  return result;
}

}  // namespace torch_gradops
