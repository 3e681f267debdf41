cmake_minimum_required(VERSION 3.16)
project(saxpy C)

add_compile_options(-Wall -Wextra -Werror)
add_library(kernels src/kernels.c)
target_include_directories(kernels PUBLIC src)

add_executable(test_kernels tests/test_kernels.c)
target_link_libraries(test_kernels kernels)

enable_testing()
add_test(NAME saxpy COMMAND test_kernels saxpy)
add_test(NAME dot COMMAND test_kernels dot)
