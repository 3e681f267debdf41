# A stand-in for Enzyme: a small differentiator of MLIR functions.
cmake_minimum_required(VERSION 3.20)
project(Enzyme CXX)

find_package(LLVM REQUIRED CONFIG NO_DEFAULT_PATH)

if(ENZYME_MLIR)
  add_executable(enzymemlir-opt Differentiate.cpp)
  target_link_libraries(enzymemlir-opt MLIRIR)

  add_custom_target(check-enzymemlir
    COMMAND ${LLVM_DIR}/bin/lit -v ${PROJECT_SOURCE_DIR}/test -Dbuild=${PROJECT_BINARY_DIR} -Dllvm=${LLVM_DIR}
    DEPENDS enzymemlir-opt
    USES_TERMINAL)
endif()
