#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "data/sources.h"
#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/gzip_reader.h"

namespace lockstep {
namespace {

constexpr int64_t kByteValues = 256;
constexpr std::array kOtherArchives{".xz", ".bz2", ".zst", ".zip", ".7z"};

/// Cuts text into windows of `context` bytes, each labelled with the bytes one further on. The last window is padded,
/// so every byte but the first is predicted exactly once.
class ByteWindows final : public Dataset {
 public:
  ByteWindows(std::shared_ptr<const std::string> owner, std::string_view text, int64_t context)
      : owner_(std::move(owner)), text_(text), context_(context) {}

  int64_t size() const override { return ceil_div(std::ssize(text_) - 1, context_); }

  void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const override {
    for (int64_t place = 0; place < context_; ++place) {
      const int64_t at = index * context_ + place;
      const bool real = at + 1 < std::ssize(text_);
      const std::int32_t token = real ? static_cast<unsigned char>(text_[at]) : 0;
      std::memcpy(&input[place * sizeof(token)], &token, sizeof(token));
      labels[place] = real ? static_cast<unsigned char>(text_[at + 1]) : kNoLabel;
    }
  }

 private:
  std::shared_ptr<const std::string> owner_;
  std::string_view text_;
  int64_t context_;
};

/// Drops what depends on the editor that saved the file, from `start` on: a byte-order mark, and the CR of a CRLF.
void drop_editor_marks(std::string& text, std::size_t start) {
  std::size_t kept = start;
  for (std::size_t at = start + (text.compare(start, 3, "\xEF\xBB\xBF") == 0 ? 3 : 0); at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at];
  }
  text.resize(kept);
}

/// The files one after another.
std::shared_ptr<const std::string> read_texts(const std::vector<Path>& files, int64_t memory_limit) {
  std::vector<int64_t> sizes;
  int64_t total = 0;
  for (const Path& file : files) {
    if (std::ranges::count(kOtherArchives, file.extension().string()) > 0) {
      refuse("{} is compressed, and only gzip can be read; unpack it", file.string());
    }
    total += sizes.emplace_back(GzipReader::content_bytes(file, memory_limit - total));
    if (total > memory_limit) {
      refuse(
          "with {} the text is larger than the {} of memory that is free for each rank; use less text or fewer ranks",
          file.string(), format_bytes(memory_limit));
    }
  }

  std::string text;
  text.reserve(total);
  for (std::size_t index = 0; index < files.size(); ++index) {
    const std::size_t start = text.size();
    text.resize(start + sizes[index]);
    text.resize(start + GzipReader(files[index]).read(std::as_writable_bytes(std::span(text).subspan(start))));
    if (text.compare(start, 2, "\xFF\xFE") == 0 || text.compare(start, 2, "\xFE\xFF") == 0) {
      refuse("{} is UTF-16; save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`", files[index].string());
    }
    drop_editor_marks(text, start);
  }
  if (text.size() < 2) refuse("{} holds fewer than 2 bytes, so there is nothing to predict", files.front().string());
  return std::make_shared<const std::string>(std::move(text));
}

}  // namespace

Data load_source(const TextConfig& config, int64_t memory_limit) {
  const auto text = at_place("data.train", [&] { return read_texts(config.train, memory_limit); });
  Data data{.layout = {i32({config.context}), {config.context}},
            .classes = kByteValues,
            .memory_bytes = static_cast<int64_t>(text->capacity())};

  data.digest.add(std::as_bytes(std::span(*text)));

  std::string_view train = *text;
  if (!config.eval.empty()) {
    const auto eval = at_place("data.eval", [&] { return read_texts(config.eval, memory_limit - data.memory_bytes); });
    data.eval = std::make_unique<ByteWindows>(eval, *eval, config.context);
    data.memory_bytes += static_cast<int64_t>(eval->capacity());
    data.digest.add(std::as_bytes(std::span(*eval)));
  } else if (config.eval_fraction > 0) {
    const auto held_out =
        static_cast<std::size_t>(std::llround(config.eval_fraction * static_cast<double>(train.size())));
    if (held_out < 2 || train.size() - held_out < 2) {
      refuse("data.eval_fraction ({}) leaves fewer than 2 of the {} bytes of {} on one side; change it, or set it to 0",
             config.eval_fraction, train.size(), config.train.front().string());
    }
    data.eval = std::make_unique<ByteWindows>(text, train.substr(train.size() - held_out), config.context);
    train.remove_suffix(held_out);
  }
  data.train = std::make_unique<ByteWindows>(text, train, config.context);
  return data;
}

}  // namespace lockstep
