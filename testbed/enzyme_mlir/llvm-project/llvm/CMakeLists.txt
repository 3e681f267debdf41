# A stand-in for LLVM: one small library is built here, and the tools are prebuilt.
cmake_minimum_required(VERSION 3.20)
project(LLVM CXX)

if(NOT "mlir" IN_LIST LLVM_ENABLE_PROJECTS)
  message(FATAL_ERROR "LLVM_ENABLE_PROJECTS lacks mlir")
endif()

add_link_options(-fuse-ld=${LLVM_USE_LINKER})
add_library(MLIRIR SHARED ../mlir/lib/Operation.cpp)
target_include_directories(MLIRIR PUBLIC ${PROJECT_SOURCE_DIR}/../mlir/include)
export(TARGETS MLIRIR FILE LLVMConfig.cmake)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
foreach(tool mlir-opt FileCheck lit)
  find_program(prebuilt_${tool} ${tool} REQUIRED)
  file(CREATE_LINK ${prebuilt_${tool}} ${PROJECT_BINARY_DIR}/bin/${tool} SYMBOLIC)
endforeach()
