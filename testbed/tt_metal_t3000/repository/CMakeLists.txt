# A stand-in for tt-metal: a library of two operations with a profiler, and a program that runs them on every chip.
cmake_minimum_required(VERSION 3.20)
project(Metalium CXX)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY test)
set(CMAKE_SKIP_RPATH ON)  # so the workflow's LD_LIBRARY_PATH has to be right

add_library(tt_metal SHARED tt_metal/operations.cpp)
target_include_directories(tt_metal PUBLIC tt_metal tt_metal/third_party/umd)
target_compile_definitions(tt_metal PRIVATE PROFILER=$<BOOL:${ENABLE_TRACY}>)

add_executable(test_operations tests/test_operations.cpp)
target_link_libraries(test_operations tt_metal)
