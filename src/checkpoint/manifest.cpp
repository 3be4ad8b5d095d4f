#include "checkpoint/manifest.h"

#include <nlohmann/json.hpp>
#include <zlib.h>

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
  FileDigest digest;
  digest.add(std::as_bytes(std::span(text)));
  return digest.crc32;
}

}  // namespace

void FileDigest::add(std::span<const std::byte> piece) {
  crc32 = static_cast<std::uint32_t>(crc32_z(crc32, reinterpret_cast<const Bytef*>(piece.data()), piece.size()));
  bytes += std::ssize(piece);
}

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
  json["crc32"] = checksum_of(json);
  return json.dump(2) + "\n";
}

ManifestFile read_manifest(const Path& path) {
  const File file = File::open(path);
  return at_place(path.string(), [&] {
    if (file.size() > kMaxManifestBytes) refuse("it is too large to be a manifest");
    try {
      const Json json = Json::parse(file.read_text(0, file.size()), [](int depth, Json::parse_event_t, const Json&) {
        if (depth > kMaxDepth) refuse("it is nested too deeply to be a manifest");
        return true;
      });
      if (const int64_t version = count_at(json, "format_version", 1); version > kFormatVersion) {
        refuse("its format version is {}, and this Lockstep reads up to {}; use a newer one", version, kFormatVersion);
      }
      if (json.at("crc32") != checksum_of(json)) refuse("it is damaged or was edited: its checksum is wrong");
      ManifestFile content{{count_at(json, "step", 1), count_at(json, "data_position", 0),
                            count_at(json, "micro_batch_size", 1), static_cast<int>(count_at(json, "ranks", 1)),
                            json.at("config").dump()}};
      for (const auto& item : json.at("files").items()) {
        content.files[item.key()] = {count_at(item.value(), "bytes", 0),
                                     static_cast<std::uint32_t>(count_at(item.value(), "crc32", 0))};
      }
      const Json engines = json.value("engines", Json::object());
      for (const auto& item : engines.items()) {
        content.manifest.engines[item.key()] = count_at(engines, item.key().c_str(), 0);
      }
      return content;
    } catch (const Json::exception& error) {
      refuse("it is damaged: {}", error.what());
    }
  });
}

}  // namespace lockstep
