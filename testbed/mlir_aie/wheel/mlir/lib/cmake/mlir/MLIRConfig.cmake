# A stand-in for the wheel of MLIR. The test bed adds its bin folder.
get_filename_component(MLIR_TOOLS_DIR ${CMAKE_CURRENT_LIST_DIR}/../../../bin ABSOLUTE)
