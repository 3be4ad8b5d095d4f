#include "support/files.h"

#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "lockstep/core/error.h"
#include "lockstep/formats/safetensors.h"

namespace lockstep::test {

namespace fs = std::filesystem;

Path source_path(const std::string& relative) { return Path(LOCKSTEP_SOURCE_DIR) / relative; }

ScratchFolder::ScratchFolder() {
  std::string name = (fs::temp_directory_path() / "lockstep-test-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) fail("cannot make {}", name);
  path_ = fs::canonical(name);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Path ScratchFolder::write(const std::string& name, const std::string& content) const {
  Path path = path_ / name;
  fs::create_directories(path.parent_path());
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), name.ends_with(".gz") ? "wb" : "wT"),
                                                        gzclose);
  EXPECT_EQ(gzfwrite(content.data(), 1, content.size(), file.get()), content.size());
  return path;
}

std::string read_file(const Path& path) {
  const File file = File::open(path);
  return file.read_text(0, file.size());
}

void write_file(const Path& path, const std::string& content) { File::create(path).write(content); }

std::vector<std::string> names_in(const Path& folder) {
  std::vector<std::string> names;
  for (const Path& entry : fs::directory_iterator(folder)) names.push_back(entry.filename().string());
  std::ranges::sort(names);
  return names;
}

std::string idx_bytes(const std::vector<std::uint32_t>& shape, int period) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  std::size_t count = 1;
  for (const std::uint32_t extent : shape) {
    for (const unsigned shift : {24U, 16U, 8U, 0U}) bytes += static_cast<char>(extent >> shift);
    count *= extent;
  }
  for (std::size_t index = 0; index < count; ++index) bytes += static_cast<char>(index % period);
  return bytes;
}

void write_idx_data(const ScratchFolder& scratch, const std::string& folder, std::uint32_t train, std::uint32_t test,
                    const std::string& suffix) {
  for (const auto& [split, count] : {std::pair{"train", train}, {"t10k", test}}) {
    scratch.write(fmt::format("{}/{}-images-idx3-ubyte{}", folder, split, suffix), idx_bytes({count, 6, 6}, 251));
    scratch.write(fmt::format("{}/{}-labels-idx1-ubyte{}", folder, split, suffix), idx_bytes({count}, 3));
  }
}

std::map<std::string, std::vector<float>> read_f32_tensors(const Path& safetensors) {
  const SafetensorsReader reader(safetensors);
  std::map<std::string, std::vector<float>> tensors;
  for (const auto& [name, type] : reader.tensors()) {
    if (type.dtype != DType::kF32) continue;
    tensors[name].resize(type.shape.elements());
    reader.read(name, 0, std::as_writable_bytes(std::span(tensors[name])));
  }
  return tensors;
}

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), ExitStatus::kRefused) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "it was not refused";
  return "";
}

}  // namespace lockstep::test
