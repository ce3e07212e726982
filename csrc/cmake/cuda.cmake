# Decides whether to build the CUDA kernels, and for which GPUs.
#
# Reads TORCH_GRADOPS_CUDA and TORCH_CUDA_ARCH_LIST. Defines with_cuda, and enables the language.
torch_gradops_library_path(c10_cuda c10_cuda)
find_program(nvcc nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATH_SUFFIXES bin
  NO_CMAKE_SYSTEM_PATH NO_CACHE)
if(NOT EXISTS "${c10_cuda}")
  set(obstacle "this PyTorch has no CUDA support")
elseif(NOT nvcc)
  set(obstacle "nvcc is neither on PATH nor under CUDA_HOME")
else()
  execute_process(COMMAND "${nvcc}" --version OUTPUT_VARIABLE nvcc_banner)
  if(NOT nvcc_banner MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
    set(obstacle "${nvcc} is older than CUDA 12")
  endif()
endif()

set(with_cuda OFF)
if(TORCH_GRADOPS_CUDA STREQUAL "AUTO" AND obstacle)
  message(STATUS "Building for the CPU only: ${obstacle}")
elseif(TORCH_GRADOPS_CUDA AND obstacle)
  message(FATAL_ERROR "TORCH_GRADOPS_CUDA is set, but ${obstacle}")
elseif(TORCH_GRADOPS_CUDA)
  set(with_cuda ON)
  if(NOT TORCH_CUDA_ARCH_LIST)
    # Every other GPU from Turing on compiles the PTX when it first loads the library.
    set(TORCH_CUDA_ARCH_LIST "7.5+PTX 9.0")
  endif()
  # PyTorch's "8.0 9.0+PTX" is CMake's "80-real;90".
  string(REGEX MATCHALL "[^ ;,]+" CMAKE_CUDA_ARCHITECTURES "${TORCH_CUDA_ARCH_LIST}")
  list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^([0-9]+)\\.([0-9][a-z]?)" "\\1\\2-real")
  list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "-real\\+PTX$" "")
  set(CMAKE_CUDA_COMPILER "${nvcc}")
  enable_language(CUDA)
endif()
