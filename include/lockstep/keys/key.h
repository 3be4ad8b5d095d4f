#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace lockstep {

/// What changing a key means for a resumed run, from the least to the most severe.
enum class Effect : std::uint8_t {
  kNone,        ///< No result depends on the key: a time limit, say.
  kCourse,      ///< The same experiment continues with another length, schedule, interval or hardware.
  kExperiment,  ///< The run becomes another experiment, on the same data.
  kData,        ///< The losses and the evaluation no longer measure the same thing.
};

/// What a key of `model` takes from the pretrained model.
enum class Inheritance : std::uint8_t {
  kDefault,  ///< The pretrained model's value is the key's default.
  kNothing,
  kValue,  ///< The value is inherited and must not be changed, since no tensor's shape would reveal the mistake.
};

/// The one declaration of a config key: {"layers", "The number of blocks"}. The texts are Markdown, and their links
/// lead to the pages under docs/.
struct Key {
  /// `default_text` is for a default that depends on other keys, or on the data.
  Key(std::string name, const char* meaning, const char* default_text = "")
      : name(std::move(name)), meaning(meaning), default_text(default_text) {}

  Key with(Effect own) && {
    effect = own;
    return std::move(*this);
  }
  Key inheriting(Inheritance own) && {
    inheritance = own;
    return std::move(*this);
  }
  /// Marks a key that may be changed when a trained model is evaluated or exported.
  Key free_after_training() && {
    is_free_after_training = true;
    return std::move(*this);
  }

  /// The key says where the data lies, so a resume accepts another value as long as the data's checksum is the same.
  Key locating_data() && {
    locates_data = true;
    return std::move(*this);
  }
  /// The key says how the data's files are to be read, so `lockstep eval MODEL PATH` keeps the run's value.
  Key describing_files() && {
    describes_files = true;
    return std::move(*this);
  }

  std::string name;
  const char* meaning;
  const char* default_text;
  std::optional<Effect> effect;  ///< By default, the effect of the key's section.
  Inheritance inheritance = Inheritance::kDefault;
  bool is_free_after_training = false;
  bool locates_data = false;
  bool describes_files = false;
};

/// The keys that a config has declared, by dotted name, each with its `effect` filled in.
using DeclaredKeys = std::map<std::string, Key>;

}  // namespace lockstep
