# Part of csrc/CMakeLists.txt's build when TORCH_GRADOPS_TESTS is on.
add_executable(core_tests core/core_tests.cpp)
target_compile_features(core_tests PRIVATE cxx_std_20)
target_link_libraries(core_tests PRIVATE gradops_options)
add_custom_target(test_programs DEPENDS core_tests)

if(with_cuda)
  # The library again, with cuda/ compiled for the host and CPU tensors sent to it.
  foreach(source IN LISTS cuda_sources)
    cmake_path(GET source STEM stem)
    file(CONFIGURE OUTPUT ${stem}.cpp CONTENT "#include \"${source}\"\n")
    list(APPEND wrapped_sources ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cpp)
  endforeach()
  set(shared_objects "$<FILTER:${host_objects},EXCLUDE,/device\\.cpp>")
  add_library(torch_gradops_emulated SHARED
    emulation/device.cpp emulation/scheduler.cpp ${wrapped_sources} "${shared_objects}")
  target_include_directories(torch_gradops_emulated PRIVATE emulation/include)
  target_link_libraries(torch_gradops_emulated PRIVATE gradops_options TorchGradops::libtorch)
  # A misaligned access is harmless here, but a fault on a GPU.
  target_compile_options(torch_gradops_emulated PRIVATE -O1 -Wno-unknown-pragmas
    -fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error)
  add_dependencies(test_programs torch_gradops_emulated)
endif()
