#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace gpusim {

/// A broken rule, on its way to the C boundary, where it becomes the library's status.
template <class Status>
struct Refusal : std::runtime_error {
  Refusal(Status code, const std::string& rule) : std::runtime_error(rule), status(code) {}

  Status status;
};

template <class Status, class Text>
void require(bool holds, Status status, const Text& rule) {
  if (!holds) throw Refusal<Status>(status, rule);
}

inline bool is_aligned(const void* address, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
}

}  // namespace gpusim
