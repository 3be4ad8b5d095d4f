#include "lockstep/checkpoint/tensor_files.h"

namespace lockstep {

TensorFiles::TensorFiles(const CheckpointContents& contents) {
  for (const auto& [file, tensors] : {std::pair{kModelFile, &contents.model}, {kOptimizerFile, &contents.optimizer}}) {
    Layout& layout = files_[file];
    layout.header = safetensors_header(*tensors);
    layout.bytes = std::ssize(layout.header);
    for (const auto& [name, type] : *tensors) {
      places_[name] = {file, layout.bytes};
      layout.bytes += type.bytes();
    }
  }
}

void TensorFiles::create(const Path& folder) const {
  for (const auto& [name, layout] : files_) {
    File file = File::create(folder / name);
    file.resize(layout.bytes);
    file.write(layout.header);
    file.finish();
  }
}

// Pieces sort by tensor and offset, which is their order in a file.
std::map<std::string, Digest> TensorFiles::digests(const std::map<Piece, std::uint32_t>& checksums) const {
  std::map<std::string, Digest> digests;
  for (const auto& [name, layout] : files_) digests[name].add(std::as_bytes(std::span(layout.header)));
  for (const auto& [piece, crc32] : checksums) digests[places_.at(piece.tensor).file].add(Digest{piece.bytes, crc32});
  return digests;
}

TensorFiles::Writer::Writer(const TensorFiles& layout, const Path& folder) : layout_(layout) {
  for (const auto& file : layout.files_) files_.emplace(file.first, File::overwrite(folder / file.first));
}

void TensorFiles::Writer::write(const Piece& piece, std::span<const std::byte> bytes) {
  const Place& place = layout_.places_.at(piece.tensor);
  File& file = files_.at(place.file);
  file.seek(place.offset + piece.offset);
  file.write(bytes);
}

void TensorFiles::Writer::finish() {
  for (auto& file : files_) file.second.finish();
}

}  // namespace lockstep
