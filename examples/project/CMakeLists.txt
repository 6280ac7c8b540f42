# cmake -B build [-DCMAKE_PREFIX_PATH=PREFIX] && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(scale_relu C)

set(HGC_ARCH "gfx942;gfx1100" CACHE STRING "The chips to compile graphs for")
find_package(hgc 0.1 REQUIRED)

add_executable(scale_relu main.c)
hgc_add_graph(scale_relu scale_relu.json)

# `ctest` runs the program in the simulator, so it needs no GPU.
enable_testing()
add_test(NAME scale_relu COMMAND scale_relu)
set_tests_properties(scale_relu PROPERTIES ENVIRONMENT HGC_HIP_LIBRARY=$<TARGET_FILE:hgc::simulator>)
