// The instruction set that this copy of cpu/ is compiled for.
//
// Everything in cpu/ lives in an anonymous namespace or in cpu::CPU_CAPABILITY. Otherwise the
// linker could merge inline functions across instruction sets.
#pragma once

#include "core/common/backend.h"

namespace torch_gradops::cpu::inline CPU_CAPABILITY {

#if defined(CPU_CAPABILITY_AVX512)
using Target = backend::Avx512;
#elif defined(CPU_CAPABILITY_AVX2)
using Target = backend::Avx2;
#else
using Target = backend::Baseline;
#endif

}  // namespace torch_gradops::cpu::inline CPU_CAPABILITY
