#pragma once

#include <cstddef>

#include "lockstep/core/integer.h"

namespace lockstep::jinja {

/// The steps and the memory that one rendering may use. Nearly every function of the module draws on the budget, so it
/// belongs to the thread while it lives, and is not passed around. A budget must outlive the values made under it.
class Budget {
 public:
  Budget(int64_t steps, int64_t bytes);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  static void spend(int64_t steps = 1);
  /// Charges for reading or writing that much text.
  static void spend_on_bytes(std::size_t bytes) { spend(1 + static_cast<int64_t>(bytes / 16)); }
  /// Call this before allocating.
  static void hold(int64_t bytes);
  static void release(int64_t bytes) noexcept;

 private:
  int64_t step_limit_;
  int64_t byte_limit_;
  int64_t steps_ = 0;
  int64_t bytes_ = 0;
};

/// Counts one level of a recursion while it lives, and refuses a level past the limit, so the stack cannot overflow.
class Level {
 public:
  Level(int& depth, int limit, const char* what) : depth_(depth) {
    check(depth + 1, limit, what);
    ++depth_;
  }
  ~Level() { --depth_; }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;

  static void check(int depth, int limit, const char* what);

 private:
  int& depth_;
};

}  // namespace lockstep::jinja
