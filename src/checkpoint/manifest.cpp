#include "checkpoint/manifest.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>

#include "lockstep/core/error.h"
#include "lockstep/formats/json_limits.h"

namespace lockstep {
namespace {

/// A JSON object that keeps its keys in order, as the checksum needs. It moves its values when it grows, whereas
/// nlohmann::ordered_map would deep-copy them.
template <class Key, class Value, class... Rest>
struct OrderedObject : nlohmann::ordered_map<Key, Value, Rest...> {
  using Base = nlohmann::ordered_map<Key, Value, Rest...>;
  using Base::Base;

  Value& operator[](const Key& key) {
    if (this->size() == this->capacity()) {
      Base larger;
      larger.reserve(2 * this->size() + 1);
      for (auto& [name, value] : *this) larger.emplace_back(name, std::move(value));
      this->swap(larger);
    }
    return Base::operator[](key);
  }
};

using Json = nlohmann::basic_json<OrderedObject>;

constexpr int kFormatVersion = 1;
constexpr int64_t kMaxManifestBytes = 64 * kMebibyte;
/// Many values are allowed, since each class name is one. Keys must be few, since adding one searches all others.
constexpr JsonLimits kManifestLimits{.depth = 16, .values = 8'000'000, .keys = 10'000};

/// Reads a count strictly: nlohmann's conversion would round a fraction and wrap a large number. The maximum keeps sums
/// of a few counts from overflowing.
template <class Count = int64_t>
Count count_at(const Json& object, const std::string& key, int64_t minimum) {
  constexpr int64_t kMaximum = std::min<int64_t>(std::numeric_limits<Count>::max(), int64_t{1} << 61);
  const Json& value = object.at(key);
  if (!value.is_number_unsigned() || value.get<int64_t>() < minimum || value.get<int64_t>() > kMaximum) {
    refuse("its {:.100} is out of range", key);
  }
  return value.get<Count>();
}

const Json& object_at(const Json& object, const char* key) {
  if (!object.at(key).is_object()) refuse("its {} must be an object", key);
  return object[key];
}

/// The checksum of the manifest's compact text without its crc32 field. It detects a wrong step or position.
std::uint32_t checksum_of(const Json& unsealed) { return crc32_of(unsealed.dump()); }

ManifestFile parse_manifest(Json json) {
  const auto checksum = count_at<std::uint32_t>(json, "crc32", 0);
  json.erase("crc32");
  if (checksum != checksum_of(json)) refuse("its checksum is wrong, as it is after an edit too");
  ManifestFile content{{count_at(json, "step", 1), count_at(json, "data_position", 0),
                        count_at(json, "micro_batch_size", 1), count_at<int>(json, "ranks", 1),
                        object_at(json, "config").dump()}};
  for (const auto& item : object_at(json, "files").items()) {
    if (item.key().find('/') != std::string::npos) refuse("it names a file outside its folder");
    content.files[item.key()] = {count_at(item.value(), "bytes", 0), count_at<std::uint32_t>(item.value(), "crc32", 0)};
  }
  Manifest& manifest = content.manifest;
  if (json.contains("engines")) {
    const Json& engines = object_at(json, "engines");
    for (const auto& item : engines.items()) manifest.engines[item.key()] = count_at(engines, item.key(), 0);
  }
  if (json.contains("data_crc32")) manifest.data_checksum = count_at<std::uint32_t>(json, "data_crc32", 0);
  if (json.contains("threads")) manifest.threads = count_at<int>(json, "threads", 0);
  if (json.contains("loss_chunk")) manifest.loss_chunk = count_at(json, "loss_chunk", 0);
  if (json.contains("shard_ranks")) manifest.shard_ranks = count_at<int>(json, "shard_ranks", 1);
  manifest.shard_weights = json.value("shard_weights", false);
  manifest.recompute = json.value("recompute", false);
  manifest.fusions = json.value("fusions", false);
  manifest.samples = json.value("samples", manifest.samples);
  manifest.split = json.value("split_rules", manifest.split);
  if (json.contains("plateau")) {
    const Json& plateau = object_at(json, "plateau");
    manifest.plateau = {count_at(plateau, "last_step", 1), plateau.at("best").get<double>(),
                        count_at(plateau, "evaluations", 0)};
  }
  manifest.platform = json.value("platform", "");
  manifest.history = json.value("history", manifest.history);
  manifest.metrics = json.value("metrics", manifest.metrics);
  return content;
}

}  // namespace

std::string format_manifest(const ManifestFile& content) {
  const Manifest& manifest = content.manifest;
  Json json{{"format_version", kFormatVersion},
            {"step", manifest.step},
            {"data_position", manifest.data_position},
            {"micro_batch_size", manifest.micro_batch_size},
            {"ranks", manifest.ranks}};
  for (const auto& [name, digest] : content.files) {
    json["files"][name] = {{"bytes", digest.bytes}, {"crc32", digest.crc32}};
  }
  json["config"] = Json::parse(manifest.config);
  if (!manifest.engines.empty()) json["engines"] = manifest.engines;
  if (manifest.data_checksum) json["data_crc32"] = *manifest.data_checksum;
  if (!manifest.samples.empty()) json["samples"] = manifest.samples;
  if (!manifest.split.empty()) json["split_rules"] = manifest.split;
  if (manifest.loss_chunk > 0) json["loss_chunk"] = manifest.loss_chunk;
  if (const auto& [last_step, best, evaluations] = manifest.plateau; last_step > 0) {
    json["plateau"] = {{"last_step", last_step}, {"best", best}, {"evaluations", evaluations}};
  }
  if (manifest.shard_ranks > 0) json["shard_ranks"] = manifest.shard_ranks;
  if (manifest.shard_weights) json["shard_weights"] = true;
  if (manifest.recompute) json["recompute"] = true;
  if (manifest.fusions) json["fusions"] = true;
  json["threads"] = manifest.threads;
  json["platform"] = manifest.platform;
  if (!manifest.metrics.empty()) json["metrics"] = manifest.metrics;
  if (!manifest.history.empty()) json["history"] = manifest.history;
  json["crc32"] = checksum_of(json);
  return json.dump(2) + "\n";
}

ManifestFile read_manifest(const Path& path) {
  const auto damaged = [&](const std::string& how) { return DamagedCheckpoint(path.string() + " is damaged: " + how); };
  const File file = File::open(path);
  if (file.size() > kMaxManifestBytes) throw damaged("it is too large to be a manifest");
  const std::string text = file.read_text(0, file.size());
  int64_t version = 0;
  try {
    check_json_limits(text, kManifestLimits);
    Json json = Json::parse(text);
    version = count_at(json, "format_version", 1);
    if (version <= kFormatVersion) return parse_manifest(std::move(json));
  } catch (const Json::exception& error) {
    throw damaged(fmt::format("{:.300}", without_library_code(error.what())));
  } catch (const Error& error) {
    throw damaged(error.what());
  }
  refuse("{}: its format version is {}, and this Lockstep reads up to {}; use a newer one", path.string(), version,
         kFormatVersion);
}

}  // namespace lockstep
