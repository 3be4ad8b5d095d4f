#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <string>
#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

/// How a library on Hugging Face's hub describes a family. This one table serves both import and export.
struct HubForm {
  using Json = nlohmann::json;

  enum class Library : std::uint8_t { kTransformers, kTimm };

  /// A key of `model`, and the key of config.json with the same value.
  struct KeyPair {
    const char* ours;
    const char* theirs;
    Json their_default;  ///< Null: ours is the same.
  };

  /// A key of config.json that may have only these values. The first is their default, and is what an export writes.
  struct Requirement {
    const char* key;
    std::vector<Json> values;
  };

  /// Our name of a parameter or of a layer, and theirs. # stands for a number. Braces list the tensors that are joined
  /// into one of ours. Within a layer, `gain` is their `weight`, and a convolution's channels come before its rows.
  struct TensorPair {
    enum class Layout : std::uint8_t { kSame, kTransposed, kWithBatchAxis };
    std::string ours;
    std::string theirs;
    Layout layout = Layout::kSame;
  };

  Library library = Library::kTransformers;
  const char* model_type = "";    ///< For timm, a regular expression for its `architecture`.
  const char* architecture = "";  ///< transformers' class.
  std::vector<KeyPair> keys;
  std::vector<KeyPair> exported_keys;  ///< These are not imported.
  std::vector<Requirement> required;
  std::vector<TensorPair> tensors;
  std::vector<std::string> unused_tensors;  ///< Parts of the names of those that have no say in the outputs.
  const char* usual_processor = "";         ///< The class of an image processor whose file names none.

  /// Optional, for what the table cannot say. Each refuses what the other side cannot express. `model` is our section.
  std::function<void(Json& config)> normalize;  ///< Runs before the table is read.
  std::function<void(const Json& config, Json& model)> import_more;
  std::function<void(const Json& model, Json& config)> export_more;

  /// For a form other than the family's first. These keys of an imported config.json, model_type among them, are kept
  /// through training, and `restore` turns an export back into this form with them.
  std::vector<const char*> kept_keys;
  std::function<void(const Json& kept, Json& config)> restore;
};

/// As in Python, null stands for the default too.
HubForm::Json value_of(const HubForm::Json& object, const char* key, const HubForm::Json& fallback);

/// Refuses any value of the key but its default, `supported`.
void require(const HubForm::Json& object, const char* key, const HubForm::Json& supported);

/// transformers' defaults for one of its decoders with rotary positions.
struct DecoderDefaults {
  int64_t feed_forward = 0;
  int64_t max_context = 0;
  int64_t vocabulary = 0;
  HubForm::Json head_width;  ///< Null: the width divided by the heads.
};

/// What those decoders have in common: RMSNorm, grouped queries and SwiGLU, under the same keys and tensor names.
HubForm rotary_decoder_form(const char* model_type, const char* architecture, const DecoderDefaults& defaults);

}  // namespace lockstep
