# A stand-in for mlir-aie: a host program that runs kernels, tests of MLIR, and one design.
cmake_minimum_required(VERSION 3.20)
project(AIE CXX)

find_package(MLIR REQUIRED CONFIG)
find_package(Python3 REQUIRED)
find_package(XRT REQUIRED)

add_executable(aie-run tools/aie-run.cpp)
target_include_directories(aie-run PRIVATE ${XRT_INCLUDE_DIR})
target_link_libraries(aie-run ${CMAKE_DL_LIBS})
install(TARGETS aie-run)

function(add_suite target folder)
  add_custom_target(${target}
    COMMAND ${XRT_SMI} examine
    COMMAND ${LLVM_EXTERNAL_LIT} ${PROJECT_SOURCE_DIR}/${folder} -Dbuild=${PROJECT_BINARY_DIR}
      -Dtools=${CMAKE_INSTALL_PREFIX}/bin:${MLIR_TOOLS_DIR} -Dpython=${Python3_EXECUTABLE}
    USES_TERMINAL)
endfunction()

add_suite(check-aie test)
add_suite(check-reference-designs reference_designs)
