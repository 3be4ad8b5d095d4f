#include "lockstep/hub/export.h"

#include "hub/descriptions.h"
#include "hub/names.h"
#include "hub/peft.h"

namespace lockstep::hub {
namespace {

constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";

void write_weights(const Path& folder, const Export& source, const ExportOptions& options) {
  struct Part {
    const State* ours;
    int64_t first;
  };
  const HubForm form = form_to_export(*source.config.family, options.library);
  TensorTypes foreign;
  std::map<std::string, Part> parts;
  for (const State& ours : source.tensors) {
    int64_t first = 0;
    for (const auto& [name, shape] : foreign_tensors(ours, form)) {
      foreign[name] = {options.dtype, shape};
      parts[name] = {&ours, first};
      first += shape.elements();
      // transformers warns of a batch norm that lacks its counter.
      if (ours.name.ends_with("running_mean")) foreign[name.substr(0, name.rfind('.') + 1) + kCounter] = i64({});
    }
  }
  // timm reads only one file.
  const int64_t shard_bytes =
      options.library == HubForm::Library::kTimm ? std::numeric_limits<int64_t>::max() : options.shard_bytes;
  write_shards(folder, foreign, shard_bytes, [&](const std::string& name) {
    const TensorType& type = foreign.at(name);
    if (name.ends_with(kCounter)) return std::vector<std::byte>(type.bytes());
    const auto& [ours, first] = parts.at(name);
    const std::vector<float> values = to_foreign_order(source.read(*ours), *ours, form);
    return at_place(ours->name, [&, first = first] {
      return store_floats(std::span(values).subspan(first, type.shape.elements()), type.dtype);
    });
  });
}

/// The contents of all exported files except the weights, by name.
std::map<std::string, std::string> small_files(const Export& source, DType dtype) {
  std::map<std::string, std::string> files;
  Json config = export_config(source.config, source.tokenizer);
  if (source.tokenizer != nullptr) files = source.tokenizer->files_for_transformers();
  if (const auto* encoder = source.config.model->as<TextEncoder>(); encoder && files.contains(kTokenizerConfigFile)) {
    Json settings = Json::parse(files[kTokenizerConfigFile]);
    settings["model_max_length"] = encoder->context;  // So that transformers cuts a text where training did.
    files[kTokenizerConfigFile] = settings.dump(2) + "\n";
  }
  if (const auto* classifier = source.config.model->as<ImageClassifier>()) {
    files[kPreprocessorFile] = write_transformers_preprocessor(*classifier).dump(2) + "\n";
  }
  config["torch_dtype"] = dtype == DType::kF32 ? "float32" : dtype == DType::kBF16 ? "bfloat16" : "float16";
  files[kConfigFile] = config.dump(2) + "\n";
  source.metadata.restore(files);
  return files;
}

}  // namespace

void require_exportable(const Config& config, HubForm::Library library) {
  library == HubForm::Library::kTimm ? export_timm_config(config) : export_config(config, nullptr);
}

void export_model(const Path& folder, const Export& source, const ExportOptions& options) {
  namespace fs = std::filesystem;
  std::map<std::string, std::string> files;
  if (options.library == HubForm::Library::kTimm) {
    files[kConfigFile] = export_timm_config(source.config).dump(2) + "\n";
  } else {
    files = small_files(source, options.dtype);
  }
  if (options.adapted_base) files.erase(kConfigFile);
  const Path target = (fs::weakly_canonical(fs::absolute(folder)) / "").parent_path();  // Drops a trailing slash.
  if (is_present(target) && !(fs::is_directory(target) && fs::is_empty(target))) {
    refuse("{} exists and is not an empty folder; name a new one, or remove it", folder.string());
  }
  const Temporary temporary(target);
  if (std::error_code error; !fs::create_directories(temporary.path(), error)) {
    refuse("cannot make {}: {}", folder.string(), error.message());
  }
  options.adapted_base ? write_peft_adapter(temporary.path(), source, *options.adapted_base, options.dtype)
                       : write_weights(temporary.path(), source, options);
  for (const auto& [name, content] : files) replace_file(temporary.path() / name, content);
  commit_rename(temporary.path(), target);
}

}  // namespace lockstep::hub
