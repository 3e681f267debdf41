# A stand-in for XRT, the runtime of AMD's NPUs.
export XILINX_XRT=/opt/xilinx/xrt
export PATH=$XILINX_XRT/bin:$PATH
