#include "checkpoint/manifest.h"

#include <nlohmann/json.hpp>

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr int64_t kMaxManifestBytes = 64 * kMebibyte;
constexpr int kMaxDepth = 32;

int64_t count_at(const Json& object, const char* key, int64_t minimum) {
  const Json& value = object.at(key);
  if (!value.is_number_integer() || value < minimum || value > int64_t{1} << 61) refuse("its {} is out of range", key);
  return value.get<int64_t>();
}

/// Of the manifest's compact text without this checksum, so that a wrong step or position is noticed too.
std::uint32_t checksum_of(Json manifest) {
  manifest.erase("crc32");
  const std::string text = manifest.dump();
  Digest digest;
  digest.add(std::as_bytes(std::span(text)));
  return digest.crc32;
}

ManifestFile parse_manifest(const Json& json) {
  if (json.at("crc32") != checksum_of(json)) refuse("its checksum is wrong, as it is after an edit too");
  ManifestFile content{{count_at(json, "step", 1), count_at(json, "data_position", 0),
                        count_at(json, "micro_batch_size", 1), static_cast<int>(count_at(json, "ranks", 1)),
                        json.at("config").dump()}};
  for (const auto& item : json.at("files").items()) {
    content.files[item.key()] = {count_at(item.value(), "bytes", 0),
                                 static_cast<std::uint32_t>(count_at(item.value(), "crc32", 0))};
  }
  Manifest& manifest = content.manifest;
  const Json engines = json.value("engines", Json::object());
  for (const auto& item : engines.items()) manifest.engines[item.key()] = count_at(engines, item.key().c_str(), 0);
  if (json.contains("data_crc32")) manifest.data_checksum = json["data_crc32"].get<std::uint32_t>();
  manifest.threads = json.value("threads", 0);
  manifest.platform = json.value("platform", "");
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
  json["threads"] = manifest.threads;
  json["platform"] = manifest.platform;
  if (!manifest.metrics.empty()) json["metrics"] = manifest.metrics;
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
    const Json json = Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
      if (depth > kMaxDepth) refuse("it is nested too deeply to be a manifest");
      return true;
    });
    version = count_at(json, "format_version", 1);
    if (version <= kFormatVersion) return parse_manifest(json);
  } catch (const Json::exception& error) {
    throw damaged(error.what());
  } catch (const Error& error) {
    throw damaged(error.what());
  }
  refuse("{}: its format version is {}, and this Lockstep reads up to {}; use a newer one", path.string(), version,
         kFormatVersion);
}

}  // namespace lockstep
