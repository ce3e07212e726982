# An outside project: it knows only the installed package.
cmake_minimum_required(VERSION 3.25)
project(TorchGradopsConsumer LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(TorchGradops 0.1 REQUIRED)

foreach(program IN ITEMS api_tests run_saved_model)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE TorchGradops::TorchGradops)
  target_compile_options(${program} PRIVATE -Wall -Wextra)
endforeach()
