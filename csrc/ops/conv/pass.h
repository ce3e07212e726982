// Runs one pass of a convolution whose shapes are checked: types, layouts, allocation and route.
#pragma once

#include "ops/conv/route.h"
#include "ops/conv/shapes.h"
#include "ops/conv/vendor.h"

namespace torch_gradops::conv {

// Whether an image result is channels_last. As in F.conv2d, a filter can ask for that too.
bool wants_channels_last(const Attributes& attributes, const at::Tensor& image,
                         const at::Tensor& filter);

// Sums an image's gradient over all but its channels.
at::Tensor bias_gradient(const at::Tensor& grad, DataFormat format);

// Throws unless the operands are of one floating type and on one device.
void check_operands(const Names& names, const Operands& operands);

// `shape` is the result's. All axes are in the order that the attributes name.
at::Tensor run_pass(const Names& names, const Attributes& attributes, Pass pass, Operands operands,
                    c10::SymIntArrayRef shape);

// The same for a job whose route is chosen, and is not the vendor's. An image that the kernels
// cannot read quickly is copied to `layout`.
at::Tensor run_on_own_route(Convolution job, Route route, const Attributes& attributes,
                            Operands operands, c10::SymIntArrayRef shape, at::MemoryFormat layout,
                            at::MemoryFormat result_layout);

}  // namespace torch_gradops::conv
