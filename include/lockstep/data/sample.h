#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/tensor_type.h"

namespace lockstep {

/// The label of a row or token that is padding.
constexpr std::int32_t kNoLabel = -1;

/// The names of the fields that several sources fill, and that tasks read.
namespace field {
constexpr const char* kImage = "image";    ///< u8[H, W, C]
constexpr const char* kTokens = "tokens";  ///< i32[T], negative where they are padding.
constexpr const char* kLabels = "labels";  ///< i32[] for a sample, or i32[T] for its tokens.
/// In a preference, the two fields above hold the chosen answer, and these the other.
constexpr const char* kRejectedTokens = "rejected_tokens";
constexpr const char* kRejectedLabels = "rejected_labels";
constexpr const char* kPreferred = "preferred";  ///< i32[]: 1, unless the row is padding.
constexpr const char* kErased = "erased";        ///< i32[4]: the top, left, height and width of an image's erased box.
constexpr const char* kTargets = "targets";  ///< f32[classes]: how much of each class is present, for the binary loss.
constexpr const char* kWeight = "weight";    ///< f32[]: the factor of the loss for kLabels.
/// In a mix of two images, kLabels is that of the one with the larger share, and these two are for the other.
constexpr const char* kPartnerLabels = "partner_labels";
constexpr const char* kPartnerWeight = "partner_weight";
}  // namespace field

/// One named tensor of a sample, without the batch's axis.
struct Field {
  std::string name;
  TensorType type;
  bool holds_labels = false;  ///< A row of padding has kNoLabel in such a field, and zeros in any other.
};

/// How training draws its images, and mixes them in pairs.
struct Mixing {
  bool is_on() const { return mixup > 0 || cutmix > 0; }

  double mixup = 0;  ///< The parameter of the Beta distribution of an image's share. 0: no mixup.
  double cutmix = 0;
  int64_t repeats = 1;  ///< How many positions in a row show the same image, each augmented anew.
};

struct SampleLayout {
  static SampleLayout of_image(const Shape& image);
  static SampleLayout of_tokens(int64_t length);

  bool has(std::string_view name) const;
  std::size_t index_of(std::string_view name) const;
  const TensorType& type_of(std::string_view name) const { return fields[index_of(name)].type; }
  int64_t bytes() const;

  std::size_t length_buckets() const { return shorter_lengths.size() + 1; }
  /// The shortest length bucket that holds this many tokens.
  std::size_t length_bucket_for(int64_t length) const;
  SampleLayout of_length_bucket(std::size_t bucket) const;

  std::vector<Field> fields;
  /// The length buckets below T, in ascending order, for variable-length samples whose fields are all [T] or []. T
  /// itself is the last bucket. A batch is padded to its bucket's length, and each bucket has its own programs.
  std::vector<int64_t> shorter_lengths;
  /// Set where lengths have a long tail. Training then sorts far more samples at a time, and pads each micro-batch only
  /// to the length of those that the ranks compute together.
  bool pads_tightly = false;
  Mixing mixing;
  std::vector<float> class_weights;  ///< What field::kWeight holds for each label. Empty: 1.
};

/// As few length buckets as hold samples of these lengths with little padding, in ascending order.
std::vector<int64_t> fit_length_buckets(std::vector<int64_t> lengths);

/// A layout of tokens and their labels, with up to `longest` of each.
SampleLayout layout_with_length_buckets(int64_t longest);
/// The same with one label for each sample.
SampleLayout layout_of_labeled_texts(int64_t longest);

class SampleBuffer;

/// One row of a SampleBuffer, for a data set to fill.
class Sample {
 public:
  Sample(SampleBuffer& buffer, int64_t row) : buffer_(&buffer), row_(row) {}

  /// A field's elements.
  template <class T>
  std::span<T> get(std::string_view name) const {
    const std::span<std::byte> row = bytes(name);
    return {reinterpret_cast<T*>(row.data()), row.size() / sizeof(T)};
  }
  std::span<std::byte> bytes(std::string_view name) const;
  const SampleLayout& layout() const;
  /// Fills an i32 field with the tokens, and then with padding.
  void put_tokens(std::string_view name, std::span<const std::int32_t> tokens) const;

 private:
  SampleBuffer* buffer_;
  int64_t row_;
};

/// Samples in the host's memory, field by field, as a device takes them.
class SampleBuffer {
 public:
  SampleBuffer() = default;
  SampleBuffer(SampleLayout layout, int64_t rows) { resize(std::move(layout), rows); }

  /// Changes the layout and the number of rows, reusing the allocated memory.
  void resize(SampleLayout layout, int64_t rows);
  const SampleLayout& layout() const { return layout_; }
  Sample row(int64_t row) { return {*this, row}; }
  /// A field's elements in all rows.
  template <class T>
  std::span<const T> all(std::string_view name) const {
    const std::vector<std::byte>& bytes = fields_[layout_.index_of(name)];
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  void copy_row(int64_t from, int64_t to);
  void pad_row(int64_t row);

 private:
  friend class Sample;
  std::span<std::byte> bytes(std::size_t field, int64_t row);

  SampleLayout layout_;
  std::vector<std::vector<std::byte>> fields_;
};

}  // namespace lockstep
