#include "lockstep/formats/pickle.h"

#include <algorithm>
#include <array>
#include <map>

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

using PickleObject = Pickle::Object;

/// CIFAR-100's training set has about 250,000 opcodes.
constexpr int64_t kMostPickleOpcodes = 2'000'000;

/// The stack machine of Python's pickletools, without the opcodes that run code.
class Unpickler {
 public:
  Unpickler(std::string_view file, std::deque<PickleObject>& objects) : rest_(file), objects_(objects) {}

  const PickleObject* run() {
    for (int64_t done = 0; done < kMostPickleOpcodes; ++done) {
      const char opcode = take(1).front();
      if (opcode == '.') return pop(1).front();
      if (!push_plain(opcode) && !change_memo(opcode)) combine(opcode);
    }
    refuse("it is a pickle of more than {} steps", kMostPickleOpcodes);
  }

 private:
  using Kind = PickleObject::Kind;

  [[noreturn]] static void refuse_damaged() { refuse("it is a damaged pickle"); }

  std::string_view take(std::uint64_t bytes) {
    if (bytes > rest_.size()) refuse("it is cut short");
    return std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
  }

  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  /// Reads a little-endian unsigned integer.
  std::uint64_t take_number(std::size_t bytes) {
    const std::string_view digits = take(bytes);
    std::uint64_t number = 0;
    for (std::size_t at = bytes; at-- > 0;) number = number << 8U | static_cast<std::uint8_t>(digits[at]);
    return number;
  }

  void push(PickleObject object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }

  PickleObject& top() {
    if (stack_.empty()) refuse_damaged();
    return *stack_.back();
  }

  std::vector<const PickleObject*> pop(std::size_t count) {
    if (count > stack_.size()) refuse_damaged();
    std::vector<const PickleObject*> popped(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  std::vector<const PickleObject*> pop_to_mark() {
    if (marks_.empty()) refuse_damaged();
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void extend_top(const std::vector<const PickleObject*>& items) {
    top().items.insert(top().items.end(), items.begin(), items.end());
  }

  /// Handles an opcode that pushes a simple value or only frames the stream. Returns false for any other.
  bool push_plain(char opcode) {
    const auto among = [&](std::string_view opcodes) { return opcodes.find(opcode) != std::string_view::npos; };
    if (among("KMJ")) {
      push({Kind::kInteger, static_cast<std::int32_t>(take_number(opcode == 'K' ? 1 : opcode == 'M' ? 2 : 4))});
    } else if (among("UC\x8C") || among("TBX")) {
      push({.kind = Kind::kString, .bytes = take(take_number(among("TBX") ? 4 : 1))});
    } else if (among("N\x88\x89")) {  // None, True and False.
      push({});
    } else if (among("])}")) {
      push({opcode == '}' ? Kind::kDictionary : Kind::kSequence});
    } else if (among("\x80\x95")) {  // The protocol, and the length of a frame.
      take(opcode == '\x80' ? 1 : 8);
    } else {
      return false;
    }
    return true;
  }

  /// Handles an opcode that stores to or loads from the memo. Returns false for any other.
  bool change_memo(char opcode) {
    if (opcode == 'q' || opcode == 'r' || opcode == '\x94') {
      const std::uint64_t place = opcode == '\x94' ? memo_.size() : take_number(opcode == 'q' ? 1 : 4);
      memo_[place] = &top();
    } else if (opcode == 'h' || opcode == 'j') {
      const auto found = memo_.find(take_number(opcode == 'h' ? 1 : 4));
      if (found == memo_.end()) refuse_damaged();
      stack_.push_back(found->second);
    } else {
      return false;
    }
    return true;
  }

  void push_global(std::string_view module, std::string_view name) {
    constexpr auto kNames = std::to_array<std::string_view>({"_reconstruct", "ndarray", "dtype"});
    if (module.substr(0, module.find('.')) != "numpy" || std::ranges::count(kNames, name) == 0) {
      refuse("it is a pickle that would run {:.50}.{:.50}, and Lockstep runs no code from a file", module, name);
    }
    push({});
  }

  /// The BUILD opcode. A NumPy array's state is a version, the shape, the dtype, a Fortran-order flag, and the bytes.
  void build(const PickleObject& state) {
    if (state.items.size() != 5 || state.items[4]->kind != Kind::kString || state.items[1]->items.size() > 8) return;
    top() = {.kind = Kind::kArray, .bytes = state.items[4]->bytes, .items = state.items[1]->items};
  }

  void combine(char opcode) {
    switch (opcode) {
      case '(':
        return marks_.push_back(stack_.size());
      case 't':
        return push({.kind = Kind::kSequence, .items = pop_to_mark()});
      case '\x85':
      case '\x86':
      case '\x87':
        return push({.kind = Kind::kSequence, .items = pop(opcode - '\x84')});
      case 'a':
      case 's':
        return extend_top(pop(opcode == 'a' ? 1 : 2));
      case 'e':
      case 'u':
        return extend_top(pop_to_mark());
      case 'c': {
        const std::string_view module = take_line();
        return push_global(module, take_line());
      }
      case '\x93': {
        const auto names = pop(2);
        return push_global(names[0]->bytes, names[1]->bytes);
      }
      case 'R':  // REDUCE: a call, which here can only make an empty array or a dtype.
        pop(2);
        return push({});
      case 'b':
        return build(*pop(1).front());
      default:
        refuse("it is not a pickle of plain data: it has the opcode 0x{:02X}", static_cast<std::uint8_t>(opcode));
    }
  }

  std::string_view rest_;
  std::deque<PickleObject>& objects_;
  std::vector<PickleObject*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, PickleObject*> memo_;
};

}  // namespace

const Pickle::Object* Pickle::Object::find(std::string_view key) const {
  for (std::size_t at = 0; kind == Kind::kDictionary && at + 1 < items.size(); at += 2) {
    if (items[at]->bytes == key) return items[at + 1];
  }
  return nullptr;
}

Pickle::Pickle(std::string_view file) : root_(Unpickler(file, objects_).run()) {}

}  // namespace lockstep
