cmake_minimum_required(VERSION 3.25)
project(TorchGradops VERSION 0.1.0 LANGUAGES CXX)

set(TORCH_ROOT "" CACHE PATH "The torch package's folder, or an unpacked LibTorch")
set(TORCH_GRADOPS_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO, 1 or 0")
set(TORCH_CUDA_ARCH_LIST "" CACHE STRING "The GPUs to compile for, as PyTorch names them")
option(TORCH_GRADOPS_WHEEL "Find PyTorch beside the installed package, and record no path" OFF)
option(TORCH_GRADOPS_TESTS "Define the targets of tests/" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(NOT TORCH_ROOT)
  find_file(libtorch_config TorchConfig.cmake PATH_SUFFIXES share/cmake/Torch Torch)
  cmake_path(SET TORCH_ROOT NORMALIZE "${libtorch_config}/../../../..")
endif()
include(cmake/libtorch.cmake)
if(TORCH_FOUND_VERSION VERSION_LESS 2.11)
  message(FATAL_ERROR "torch_gradops needs PyTorch 2.11 or later, got ${TORCH_FOUND_VERSION}")
endif()
include(cmake/cuda.cmake)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_MESSAGE LAZY)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)

# Index arithmetic must round the same way everywhere, so nothing is fused unless it says fma.
add_library(gradops_options INTERFACE)
target_include_directories(gradops_options INTERFACE . include)
target_compile_options(gradops_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;-ffp-contract=off;-fno-math-errno>"
  "$<$<COMPILE_LANGUAGE:CXX>:-ffile-prefix-map=${root}/=;-ffile-prefix-map=${TORCH_ROOT}/=>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr>")

function(add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE gradops_options TorchGradops::libtorch)
endfunction()

file(GLOB_RECURSE ops_sources CONFIGURE_DEPENDS ops/*.cpp)
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ../cuda/*.cu)

add_objects(gradops_ops ${ops_sources})
target_precompile_headers(gradops_ops PRIVATE
  <ATen/core/dispatch/Dispatcher.h> <torch/csrc/autograd/custom_function.h> <torch/library.h>)
# This code only moves arguments around, and -O3 doubles its compile time.
target_compile_options(gradops_ops PRIVATE $<$<CONFIG:Release>:-O2>)

# These compute no index in floating point, and their vector types have no fma of their own.
set_source_files_properties(cpu/lattice/filter.cpp cpu/lattice/blur.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

# Lets loops that choose between floats become vector code. No value changes.
set_source_files_properties(
  cpu/resize/separable.cpp cpu/resize/nearest.cpp cpu/pool/maximum.cpp cpu/pool/long_maximum.cpp
  cpu/crf/labels.cpp
  PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

# The linker keeps the first copy of a shared inline function, so the oldest set comes first.
set(instruction_sets DEFAULT)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets AVX2 AVX512)
  set(AVX2_flags -mavx2 -mfma -mf16c -mtune=skylake)
  set(AVX512_flags ${AVX2_flags} -mavx512f -mavx512bw -mavx512vl -mavx512dq)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 warns about its own AVX-512 headers. The other two sets keep these checks.
    list(APPEND AVX512_flags -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  target_compile_definitions(gradops_options INTERFACE GRADOPS_WITH_AVX)
endif()
set(host_objects $<TARGET_OBJECTS:gradops_ops>)
foreach(set IN LISTS instruction_sets)
  add_objects(gradops_${set} ${cpu_sources})
  target_compile_definitions(gradops_${set} PRIVATE CPU_CAPABILITY=${set} CPU_CAPABILITY_${set})
  target_compile_options(gradops_${set} PRIVATE ${${set}_flags})
  list(APPEND host_objects $<TARGET_OBJECTS:gradops_${set}>)
endforeach()

add_library(torch_gradops SHARED ${host_objects})
target_link_libraries(torch_gradops PRIVATE TorchGradops::libtorch)

set(cuda_version "")
set(cuda_architectures "")
if(with_cuda)
  add_library(gradops_cuda OBJECT ${cuda_sources})
  target_compile_features(gradops_cuda PRIVATE cuda_std_20)
  target_link_libraries(gradops_cuda PRIVATE gradops_options)
  target_compile_definitions(gradops_options INTERFACE GRADOPS_WITH_CUDA)
  target_include_directories(gradops_ops SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_sources(torch_gradops PRIVATE $<TARGET_OBJECTS:gradops_cuda>)
  target_link_libraries(torch_gradops PRIVATE "${c10_cuda}")
  set(cuda_version "${CMAKE_CUDA_COMPILER_VERSION}")
  string(REPLACE ";" " " cuda_architectures "${TORCH_CUDA_ARCH_LIST}")
endif()
set(build_facts
  GRADOPS_TORCH_VERSION="${TORCH_FOUND_VERSION}"
  GRADOPS_CUDA_VERSION="${cuda_version}"
  GRADOPS_CUDA_ARCHITECTURES="${cuda_architectures}")
set_source_files_properties(ops/framework/library.cpp PROPERTIES COMPILE_DEFINITIONS "${build_facts}")

# Python reads this before it loads the library, which would crash under another PyTorch.
file(CONFIGURE OUTPUT torch_version.txt CONTENT "${TORCH_FOUND_VERSION}\n")
if(TORCH_GRADOPS_WHEEL)
  set_target_properties(torch_gradops PROPERTIES INSTALL_RPATH "$ORIGIN/../../torch/lib")
  set(torch_root_hint "\${prefix}/../torch")
else()
  set_target_properties(torch_gradops PROPERTIES INSTALL_RPATH "${TORCH_ROOT}/lib")
  set(torch_root_hint "${TORCH_ROOT}")
endif()
configure_file(cmake/TorchGradopsConfig.cmake.in TorchGradopsConfig.cmake @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(TorchGradopsConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/libtorch.cmake "${PROJECT_BINARY_DIR}/TorchGradopsConfig.cmake"
  "${PROJECT_BINARY_DIR}/TorchGradopsConfigVersion.cmake" DESTINATION share/cmake/TorchGradops)
install(TARGETS torch_gradops LIBRARY DESTINATION lib)
install(FILES "${PROJECT_BINARY_DIR}/torch_version.txt" DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)

if(TORCH_GRADOPS_TESTS)
  add_subdirectory(../tests tests EXCLUDE_FROM_ALL)
endif()
