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
    saved.values.reserve(sizeof...(Fields));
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
        Sizes sizes(values[value++].toIntVector()[0]);
        for (c10::SymInt& size : sizes) size = values[value++].toSymInt();
        return sizes;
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
  void push(at::Tensor&& tensor) { tensors.push_back(std::move(tensor)); }

  // Compiled autograd makes each loose number symbolic, and each number in a list constant.
  void push(Sizes&& sizes) {
    values.emplace_back(std::vector{static_cast<int64_t>(sizes.size())});
    for (c10::SymInt& size : sizes) values.emplace_back(std::move(size));
  }

  template <typename Field>
  void push(Field&& field) {
    values.emplace_back(std::forward<Field>(field));
  }
};

}  // namespace torch_gradops
