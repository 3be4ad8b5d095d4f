#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// The bytes of each format, written from its specification with none of the readers' code. They write lies as
/// readily as the truth. Each `seal_` function makes a file's checksums right for whatever else it holds.
namespace lockstep::test {

std::string little_endian(std::uint64_t number, int bytes);

/// `header` is JSON.
std::string safetensors_file(const std::string& header, const std::string& data);
/// It has no checksum, but the header's length guards it as well. Takes the header to end at the first "}}".
std::string seal_safetensors(std::string file);

std::uint32_t bitwise_masked_crc32c(std::string_view bytes);
/// A field of a protocol buffer that holds bytes or a message.
std::string proto_field(int number, const std::string& content);
/// A tf.train.Example, with the names of ImageNet's records or of TensorFlow Datasets.
std::string image_example(const std::string& encoded, std::uint64_t label, bool imagenet);
std::string tfrecord(const std::string& data);
std::string seal_tfrecords(std::string file);

constexpr std::size_t kTarBlock = 512;
std::string tar_header(const std::string& name, std::uint64_t bytes, char type = '0');
std::string tar_member(const std::string& name, const std::string& content, char type = '0');
/// A member that gives the next one an attribute.
std::string pax_member(const std::string& key, const std::string& value);
std::string tar_end();
std::string seal_tar(std::string file);

std::string idx_file(const std::vector<std::uint32_t>& shape, const std::string& values);
std::string gzip(std::string content);

/// `labels` is one byte, or a coarse and a fine one. `rgb` is u8[32, 32, 3].
std::string cifar_record(const std::string& labels, const std::string& rgb);
/// A batch of CIFAR-10, as Python 2 pickled it. `labels` has a byte for each image.
std::string cifar_pickle(const std::string& labels, const std::string& planes);

/// Takes compact JSON, and adds or replaces the checksum at its end.
std::string seal_manifest(std::string text);

/// Leaves other kinds of image alone.
std::string seal_png(std::string file);

}  // namespace lockstep::test
