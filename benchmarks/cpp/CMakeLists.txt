cmake_minimum_required(VERSION 3.25)
project(TorchGradopsSweep LANGUAGES CXX)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(TorchGradops 0.1 REQUIRED)

add_executable(sweep sweep.cpp)
target_link_libraries(sweep PRIVATE TorchGradops::TorchGradops)
target_compile_options(sweep PRIVATE -Wall -Wextra)
