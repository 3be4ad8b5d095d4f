#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// The plain data in a Python pickle of protocol 2 to 4. Nothing is ever run: a pickle that names anything but NumPy's
/// array is refused. The file's bytes must outlive it.
class Pickle {
 public:
  struct Object {
    enum class Kind : std::uint8_t { kOther, kInteger, kString, kSequence, kDictionary, kArray };
    Kind kind = Kind::kOther;
    int64_t integer = 0;
    std::string_view bytes;            ///< Of a string, or of an array's elements.
    std::vector<const Object*> items;  ///< A dictionary has keys and values in turn, and an array its extents.

    /// A dictionary's value, or null.
    const Object* find(std::string_view key) const;
  };

  /// Refuses, with the cause but no file name, one that is cut short or holds anything else.
  explicit Pickle(std::string_view file);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Object& root() const { return *root_; }

 private:
  std::deque<Object> objects_;
  const Object* root_;
};

}  // namespace lockstep
