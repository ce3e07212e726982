# Finds LibTorch by path. find_package(Torch) is fatal with a CUDA wheel and no CUDA toolkit.
#
# Reads TORCH_ROOT: the torch package's folder, or an unpacked LibTorch.
# Defines the target TorchGradops::libtorch and TORCH_FOUND_VERSION (major.minor.patch).
set(version_header "${TORCH_ROOT}/include/torch/headeronly/version.h")
if(NOT EXISTS "${version_header}")
  message(FATAL_ERROR "TORCH_ROOT must hold PyTorch 2.11 or later, got '${TORCH_ROOT}'")
endif()
file(STRINGS "${version_header}" version_lines REGEX "#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version_numbers "${version_lines}")
list(JOIN version_numbers "." TORCH_FOUND_VERSION)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${version_header}")

function(torch_gradops_library_path variable name)
  set(${variable} "${TORCH_ROOT}/lib/lib${name}${CMAKE_SHARED_LIBRARY_SUFFIX}" PARENT_SCOPE)
endfunction()

add_library(TorchGradops::libtorch INTERFACE IMPORTED)
target_include_directories(TorchGradops::libtorch INTERFACE
  "${TORCH_ROOT}/include" "${TORCH_ROOT}/include/torch/csrc/api/include")
target_compile_features(TorchGradops::libtorch INTERFACE cxx_std_20)
foreach(name IN ITEMS torch_cpu c10)
  torch_gradops_library_path(path ${name})
  target_link_libraries(TorchGradops::libtorch INTERFACE "${path}")
endforeach()
