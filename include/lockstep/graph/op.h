#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lockstep/core/tensor_type.h"

namespace lockstep {

class Backward;

using Types = std::vector<TensorType>;

/// The types that a shape rule is given, by input slot, with the checks that rules share.
class InputTypes {
 public:
  explicit InputTypes(Types types) : types_(std::move(types)) {}

  const TensorType& operator[](int slot) const { return types_[slot]; }

  /// An f32, bf16 or f16 input, of the given rank if one is given.
  const TensorType& floating(int slot, std::string_view what, std::optional<int> rank = {}) const;
  const TensorType& expect(int slot, std::string_view what, const TensorType& expected) const;
  /// Like expect(), but the input may be left out.
  const TensorType& allow(int slot, std::string_view what, const TensorType& expected) const;

 private:
  Types types_;
};

/// Says that an output shares, or may share, the memory of an input.
struct Alias {
  enum class Kind : std::uint8_t {
    kView,          ///< The same bytes under another type. The op has no kernel.
    kUpdate,        ///< The kernel always changes the input in place; the output is its new version.
    kMayOverwrite,  ///< The kernel works in place or not, so the planner reuses the input if it dies here.
  };
  Kind kind;
  int output;
  int input;
};

constexpr Alias view_of(int output, int input) { return {Alias::Kind::kView, output, input}; }
constexpr Alias updates(int output, int input) { return {Alias::Kind::kUpdate, output, input}; }
constexpr Alias may_overwrite(int output, int input) { return {Alias::Kind::kMayOverwrite, output, input}; }

/// Holds any op. An op is a plain struct of attributes with these members:
///
///     kName                            how backends and messages find it
///     enum Input {..., kInputs}        its input slots; optional ones are left out by passing Value{}
///     Types infer(InputTypes)          checks the inputs and gives the outputs' types
///     kAliases                         optional: an array of Alias
///     void differentiate(Backward&)    optional: its gradient rule, written in ops
///     kAddend                          optional: a slot whose value is added to output 0, which fusion fills
///     kSummand                         optional: likewise, but added to input 0; only for a node that has output 0
///     kPeak, bool takes_peak           optional: a last output f32[1], the largest magnitude in output 0
class Op {
 public:
  template <class T>
  requires requires { T::kName; }
  explicit Op(T attributes) : self_(std::make_shared<Holder<T>>(std::move(attributes))) {}

  std::string_view name() const { return self_->name; }
  int input_count() const { return self_->input_count; }
  std::span<const Alias> aliases() const { return self_->aliases; }
  std::optional<int> addend_slot() const { return self_->addend_slot; }
  std::optional<int> summand_slot() const { return self_->summand_slot; }
  std::optional<int> peak_slot() const { return self_->peak_slot; }
  /// The same op with or without its kPeak output, if it can have one.
  Op with_peak(bool takes_peak = true) const { return self_->with_peak(takes_peak); }

  Types infer(const InputTypes& inputs) const { return self_->infer(inputs); }
  /// Returns false if the op has no gradient rule.
  bool differentiate(Backward& backward) const { return self_->differentiate(backward); }

  /// The attributes if this op is a T, else null. Ops are compared by name, so this works across shared libraries.
  template <class T>
  const T* as() const {
    return name() == T::kName ? &static_cast<const Holder<T>&>(*self_).attributes : nullptr;
  }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual Types infer(const InputTypes& inputs) const = 0;
    virtual bool differentiate(Backward& backward) const = 0;
    virtual Op with_peak(bool takes_peak) const = 0;

    std::string_view name;
    int input_count = 0;
    std::span<const Alias> aliases;
    std::optional<int> addend_slot;
    std::optional<int> summand_slot;
    std::optional<int> peak_slot;
  };

  template <class T>
  struct Holder final : Interface {
    explicit Holder(T held) : attributes(std::move(held)) {
      name = T::kName;
      input_count = T::kInputs;
      if constexpr (requires { T::kAliases; }) aliases = T::kAliases;
      if constexpr (requires { T::kAddend; }) addend_slot = T::kAddend;
      if constexpr (requires { T::kSummand; }) summand_slot = T::kSummand;
      if constexpr (requires { T::kPeak; }) peak_slot = T::kPeak;
    }

    Types infer(const InputTypes& inputs) const override { return attributes.infer(inputs); }

    bool differentiate([[maybe_unused]] Backward& backward) const override {
      constexpr bool kHasRule = requires { &T::differentiate; };
      if constexpr (kHasRule) attributes.differentiate(backward);
      return kHasRule;
    }

    Op with_peak([[maybe_unused]] bool takes_peak) const override {
      T changed = attributes;
      if constexpr (requires { T::kPeak; }) changed.takes_peak = takes_peak;
      return Op(std::move(changed));
    }

    T attributes;
  };

  std::shared_ptr<const Interface> self_;
};

/// The type of an optional output.
inline TensorType only_if(bool is_wanted, const TensorType& type) { return is_wanted ? type : TensorType{}; }

template <class... Ops>
bool is_one_of(const Op& op) {
  return (... || (op.as<Ops>() != nullptr));
}

template <class T, class... Candidates>
concept OneOf = (std::is_same_v<T, Candidates> || ...);

}  // namespace lockstep
