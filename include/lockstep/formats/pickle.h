#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// The plain data in a Python pickle of protocol 2 to 4. No code is ever run: a pickle that refers to any class but
/// NumPy's array is refused. The file's bytes must outlive this object.
class Pickle {
 public:
  struct Object {
    enum class Kind : std::uint8_t { kOther, kInteger, kString, kSequence, kDictionary, kArray };
    Kind kind = Kind::kOther;
    int64_t integer = 0;
    std::string_view bytes;            ///< The content of a string, or the elements of an array.
    std::vector<const Object*> items;  ///< A sequence's items, a dictionary's alternating keys and values, or a shape.

    /// Looks up a key in a dictionary. Null if it is absent.
    const Object* find(std::string_view key) const;
  };

  /// Refuses a pickle that is truncated or holds anything but plain data. The message has no file name.
  explicit Pickle(std::string_view file);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Object& root() const { return *root_; }

 private:
  std::deque<Object> objects_;
  const Object* root_;
};

}  // namespace lockstep
