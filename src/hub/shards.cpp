#include "hub/shards.h"

#include <set>

#include "hub/json_file.h"

namespace lockstep::hub {

Shards::Shards(const Path& folder) {
  if (is_present(folder / kWeightsFile)) {
    add(folder / kWeightsFile);
    return;
  }
  if (!is_present(folder / kShardIndexFile)) {
    for (const char* name : {kWeightsFile, kShardIndexFile}) refuse_broken_link(folder / name);
    refuse("{} has no {}; download it, or convert other weights by loading them and calling save_pretrained",
           folder.string(), kWeightsFile);
  }
  with_json(folder / kShardIndexFile, [&](const Json& index) {
    std::set<std::string> files;
    for (const Json& file : index.at("weight_map")) files.insert(file.get<std::string>());
    for (const std::string& file : files) {
      if (Path(file).filename() != file || file.size() > 255)
        refuse("{:.100} is not the name of a file beside it", file);
      add(folder / file);
    }
  });
}

void Shards::add(const Path& file) {
  const auto reader = std::make_shared<const SafetensorsReader>(file);
  for (const auto& [name, type] : reader->tensors()) {
    if (!holders_.emplace(name, reader).second) refuse("{:.300} is in two shards; download them again", name);
    tensors_[name] = type;
  }
}

std::set<std::string> Shards::overlay(const Path& file, const std::function<std::string(std::string)>& rename) {
  const auto reader = std::make_shared<const SafetensorsReader>(file);
  std::set<std::string> names;
  for (const auto& [stored, type] : reader->tensors()) {
    const std::string& name = *names.insert(rename(stored)).first;
    tensors_.erase(name.substr(name.find('.') + 1));  // A model without its head lacks the first part of each name.
    tensors_[name] = type;
    holders_[name] = reader;
    stored_names_[name] = stored;
  }
  return names;
}

void write_shards(const Path& folder, const TensorTypes& tensors, int64_t shard_bytes,
                  const std::function<std::vector<std::byte>(const std::string&)>& bytes_of) {
  std::vector<TensorTypes> shards;
  int64_t room = 0;
  int64_t total = 0;
  for (const auto& [name, type] : tensors) {
    if (type.bytes() > room) {
      shards.emplace_back();
      room = shard_bytes;
    }
    shards.back()[name] = type;
    room -= type.bytes();
    total += type.bytes();
  }

  Json index{{"metadata", {{"total_size", total}}}};
  for (std::size_t number = 1; number <= shards.size(); ++number) {
    const std::string file_name =
        shards.size() == 1 ? kWeightsFile : fmt::format("model-{:05}-of-{:05}.safetensors", number, shards.size());
    File file = File::create(folder / file_name);
    file.write(safetensors_header(shards[number - 1], {{"format", "pt"}}));
    for (const auto& entry : shards[number - 1]) {
      file.write(bytes_of(entry.first));
      index["weight_map"][entry.first] = file_name;
    }
    file.finish();
  }
  if (shards.size() > 1) replace_file(folder / kShardIndexFile, index.dump(2) + "\n");
}

}  // namespace lockstep::hub
