// What a forward call keeps for its backward, in the forms that autograd can store.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <tuple>
#include <type_traits>
#include <vector>

namespace torch_gradops {

struct Saved {
  using Sizes = std::vector<c10::SymInt>;

  std::vector<at::Tensor> tensors;  // undefined where backward will not need one
  std::vector<c10::IValue> values;

  template <typename... Fields>
  static Saved pack(std::tuple<Fields...> fields) {
    Saved saved;
    saved.values.reserve(sizeof...(Fields) + 8);
    std::apply([&](Fields&... field) { (saved.push(std::move(field)), ...); }, fields);
    return saved;
  }

  template <typename Tuple>
  Tuple unpack() const {
    size_t tensor = 0, value = 0;
    const auto next = [&]<typename Field>(std::type_identity<Field>) -> Field {
      if constexpr (std::is_same_v<Field, at::Tensor>) {
        return tensors[tensor++];
      } else if constexpr (std::is_same_v<Field, Sizes>) {
        const at::ArrayRef<c10::IValue> pattern = values[value++].toListRef();
        return c10::fmap(pattern, [&](const c10::IValue& entry) {
          return entry.toInt() == kLoose ? values[value++].toSymInt() : c10::SymInt(entry.toInt());
        });
      } else {
        return values[value++].to<Field>();
      }
    };
    // Braces fix the order of evaluation.
    return [&]<typename... Fields>(std::type_identity<std::tuple<Fields...>>) {
      return Tuple{next(std::type_identity<Fields>{})...};
    }(std::type_identity<Tuple>{});
  }

 private:
  static constexpr int64_t kLoose = 2;  // in a pattern, stands for the next loose number

  void push(at::Tensor&& tensor) { tensors.push_back(std::move(tensor)); }

  // Compiled autograd makes each loose number symbolic, and each number in a list constant. A loose
  // one costs more to save, and compilers take 0 and 1 as constants anyway.
  void push(Sizes&& sizes) {
    c10::List<int64_t> pattern;
    pattern.reserve(sizes.size());
    values.emplace_back(pattern);
    for (c10::SymInt& size : sizes) {
      const int64_t entry = size.maybe_as_int().value_or(kLoose);
      const bool constant = entry >= -1 && entry <= 1;
      pattern.push_back(constant ? entry : kLoose);
      if (!constant) values.emplace_back(std::move(size));
    }
  }

  template <typename Field>
  void push(Field&& field) {
    values.emplace_back(std::forward<Field>(field));
  }
};

}  // namespace torch_gradops
