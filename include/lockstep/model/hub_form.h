#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <string>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// Maps a family's config keys and tensor names to those of a Hugging Face library. One table serves both import and
/// export. "Ours" is Lockstep's side, and "theirs" is the library's.
struct HubForm {
  using Json = nlohmann::json;

  enum class Library : std::uint8_t { kTransformers, kTimm };

  /// A key of `model`, and the key of config.json with the same value.
  struct KeyPair {
    const char* ours;
    const char* theirs;
    Json their_default;  ///< Null if both sides have the same default.
  };

  /// A key of config.json that may have only these values. The first is their default, and is what an export writes.
  struct Requirement {
    const char* key;
    std::vector<Json> values;
  };

  /// Our name and their name for a parameter or a layer. # stands for a number. Braces list their tensors that are
  /// concatenated into one of ours. Within a layer, our `gain` is their `weight`, and their convolution weights are
  /// channels-first.
  struct TensorPair {
    enum class Layout : std::uint8_t { kSame, kTransposed, kWithBatchAxis };
    std::string ours;
    std::string theirs;
    Layout layout = Layout::kSame;
  };

  Library library = Library::kTransformers;
  const char* model_type = "";    ///< For timm, a regular expression for its `architecture`.
  const char* architecture = "";  ///< The name of the model's class in transformers.
  std::vector<KeyPair> keys;      ///< For timm, theirs are keys of `model_args`, and override what import_more gives.
  std::vector<const char*> other_arguments;  ///< Further keys of timm's `model_args`, which import_more reads.
  std::vector<KeyPair> exported_keys;        ///< Keys that are exported but not imported.
  std::vector<Requirement> required;
  std::vector<TensorPair> tensors;
  std::vector<std::string> unused_tensors;  ///< Substrings of the names of tensors that do not affect the outputs.
  const char* usual_processor = "";         ///< The image processor's class, if its file names none.

  /// Optional hooks for what the table cannot express. Each refuses what the other side does not support. `model` is
  /// our config's `model` section.
  std::function<void(Json& config)> normalize;  ///< Runs before the table is read.
  std::function<void(const Json& config, Json& model)> import_more;
  std::function<void(const Json& model, Json& config)> export_more;

  /// Only for a form other than the family's first. These keys of an imported config.json, including model_type, are
  /// kept through training, and `restore` uses them to turn an export back into this form.
  std::vector<const char*> kept_keys;
  std::function<void(const Json& kept, Json& config)> restore;
};

/// The names that a TensorPair's `theirs` lists in braces, if it has any.
std::vector<std::string> names_in_braces(const std::string& theirs);

/// The key's value, or `fallback` if it is missing or null.
HubForm::Json value_of(const HubForm::Json& object, const char* key, const HubForm::Json& fallback);

/// Refuses any value of the key but its default, `supported`.
void require(const HubForm::Json& object, const char* key, const HubForm::Json& supported);

/// Convert model.rope_base and model.rope_scaling. Importing needs model.max_context.
void import_rope(const HubForm::Json& config, HubForm::Json& model);
void export_rope(const HubForm::Json& model, HubForm::Json& config);

/// transformers' defaults for one of its decoders with rotary positions.
struct DecoderDefaults {
  int64_t feed_forward = 0;
  int64_t max_context = 0;
  int64_t vocabulary = 0;
  HubForm::Json head_width;  ///< Null: the width divided by the heads.
};

/// The form that rotary decoders share: RMSNorm, grouped queries and SwiGLU, with common keys and tensor names.
HubForm rotary_decoder_form(const char* model_type, const char* architecture, const DecoderDefaults& defaults);

/// The form that timm's Vision Transformers share. Their names, such as vit_base_patch16_224, give their sizes.
HubForm timm_vision_transformer_form(const char* names);

}  // namespace lockstep
