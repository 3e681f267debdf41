# A stand-in for the submodule that finds the vendor's tools.
find_path(XRT_INCLUDE_DIR xrt.h PATHS ${XRT_ROOT}/include NO_DEFAULT_PATH REQUIRED)
find_program(XRT_SMI xrt-smi REQUIRED)
