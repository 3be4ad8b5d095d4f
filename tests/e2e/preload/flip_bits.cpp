// Preloaded into a rank, which then computes wrongly. Of oneDNN's results that have FLIP_BYTES bytes, every tenth gets
// one bit flipped.
#include <dlfcn.h>
#include <oneapi/dnnl/dnnl.hpp>

#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>

dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t primitive, dnnl_stream_t stream, int nargs,
                                     const dnnl_exec_arg_t* args) {
  static const auto execute = reinterpret_cast<decltype(&dnnl_primitive_execute)>(dlsym(RTLD_NEXT, __func__));
  static const char* const wanted_bytes = std::getenv("FLIP_BYTES");
  static int results = 0;
  const dnnl_status_t status = execute(primitive, stream, nargs, args);
  for (const dnnl_exec_arg_t& argument : std::span(args, nargs)) {
    if (argument.arg != DNNL_ARG_DST || wanted_bytes == nullptr) continue;
    const dnnl::memory result(argument.memory, /*weak=*/true);
    if (result.get_desc().get_size() != std::stoul(wanted_bytes) || ++results % 10 != 0) continue;
    static_cast<std::uint32_t*>(result.get_data_handle())[result.get_desc().get_size() / 4 - 1] ^= 1U << 12U;
  }
  return status;
}
