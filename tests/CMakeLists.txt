# Part of csrc/CMakeLists.txt's build when TORCH_GRADOPS_TESTS is on.
add_executable(core_tests core/core_tests.cpp)
target_compile_features(core_tests PRIVATE cxx_std_20)
target_link_libraries(core_tests PRIVATE gradops_options)
add_custom_target(test_programs DEPENDS core_tests)

if(with_cuda)
  # The library again, with cuda/ compiled for the host and CPU tensors sent to it.
  foreach(source IN LISTS cuda_sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${root}" OUTPUT_VARIABLE path)
    string(MAKE_C_IDENTIFIER "${path}" stem)
    file(CONFIGURE OUTPUT ${stem}.cpp CONTENT "#include \"${source}\"\n")
    list(APPEND wrapped_sources ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cpp)
  endforeach()
  set(shared_objects "$<FILTER:${host_objects},EXCLUDE,/device\\.cpp>")
  function(add_emulated name)
    add_library(${name}_kernels OBJECT ${wrapped_sources})
    add_library(torch_gradops_${name} SHARED $<TARGET_OBJECTS:${name}_kernels>
      emulation/device.cpp emulation/races.cpp emulation/scheduler.cpp "${shared_objects}")
    foreach(target ${name}_kernels torch_gradops_${name})
      target_include_directories(${target} PRIVATE emulation/include)
      target_link_libraries(${target} PRIVATE gradops_options TorchGradops::libtorch)
    endforeach()
    target_compile_options(${name}_kernels PRIVATE
      -O1 -Wno-unknown-pragmas -fno-strict-aliasing ${ARGN})
  endfunction()

  # A misaligned access is harmless here, but a fault on a GPU.
  add_emulated(emulated -fsanitize=alignment -fsanitize-undefined-trap-on-error)
  add_dependencies(test_programs torch_gradops_emulated)
  add_emulated(emulated_memory -g1 -fsanitize=address,undefined -fno-sanitize=vptr
    -fno-sanitize-recover=all --param=asan-stack=0)
  target_link_options(torch_gradops_emulated_memory PRIVATE -fsanitize=address,undefined)
  add_emulated(emulated_races -g1 -fsanitize=thread --param=tsan-instrument-func-entry-exit=0)
endif()
