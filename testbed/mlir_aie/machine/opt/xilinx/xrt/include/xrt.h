// A stand-in for XRT: the NPU's node is opened, but a kernel runs on the host.
#pragma once
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>

using xrt_kernel = int (*)(int);

inline bool xrt_open_device() {
  glob_t nodes;
  return glob("/dev/accel/accel*", 0, nullptr, &nodes) == 0 && open(nodes.gl_pathv[0], O_RDWR) >= 0;
}

inline xrt_kernel xrt_load_kernel(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  return library ? reinterpret_cast<xrt_kernel>(dlsym(library, "kernel")) : nullptr;
}
