# cmake -B build [-DCMAKE_PREFIX_PATH=PREFIX] && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(scale_relu C)

set(HGC_ARCH "gfx942;gfx1100" CACHE STRING "The chips to compile graphs for")
find_package(hgc 0.1 REQUIRED)

add_executable(scale_relu main.c)
hgc_add_graph(scale_relu scale_relu.json)
