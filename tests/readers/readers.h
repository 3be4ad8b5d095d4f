#pragma once

#include <filesystem>
#include <map>
#include <random>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// Each reader of files, in the one form that the property tests and the fuzzer both drive.
namespace lockstep::test {

/// What a file holds, as text: an item for each tensor, record or member.
using Items = std::vector<std::string>;

/// A valid file.
struct Sample {
  std::string bytes;
  Items items;
  /// The lengths at which a prefix is valid too, and the number of items in it.
  std::map<std::size_t, std::size_t> valid_prefixes;
  std::set<std::size_t> other_files;  ///< The lengths at which it is a valid file with other items.
};

struct Reader {
  std::string_view name;
  std::string_view file_name;
  /// Reads all of the file. Throws std::logic_error if what it gets breaks a promise of the reader's.
  Items (*read)(const std::filesystem::path& path);
  Sample (*make_sample)(std::mt19937& random);
  /// Lets damage past the format's checksums.
  std::string (*seal)(std::string bytes);
};

std::span<const Reader> all_readers();
const Reader& reader_named(std::string_view name);

struct Outcome {
  Items items;
  std::string refusal;  ///< Empty if the file was read.
};

/// Writes the bytes to a file and reads it. Throws for any error but a brief refusal that names the file.
Outcome read_bytes(const Reader& reader, std::string_view bytes);

}  // namespace lockstep::test
