// libFuzzer's entry points. It leaves arguments that begin with two dashes to us:
//   --reader=NAME          the reader to fuzz
//   --seed-corpus=FOLDER   writes valid files into FOLDER/NAME for each reader, prints the names, and ends

#include <cstdlib>

#include "lockstep/core/error.h"
#include "lockstep/formats/file.h"
#include "readers/readers.h"

namespace lockstep::test {
namespace {

const Reader* chosen_reader = nullptr;

void seed_corpus(const std::filesystem::path& corpus) {
  constexpr unsigned kSamples = 100;
  for (const Reader& reader : all_readers()) {
    std::filesystem::create_directories(corpus / reader.name);
    for (unsigned seed = 0; seed < kSamples; ++seed) {
      std::mt19937 random(seed);
      File::create(corpus / reader.name / fmt::format("valid-{}", seed)).write(reader.make_sample(random).bytes);
    }
    fmt::print("{}\n", reader.name);
  }
}

void initialize(std::span<char*> arguments) {
  std::string_view name;
  for (const std::string_view argument : arguments) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--reader=")) name = value;
    if (argument.starts_with("--seed-corpus=")) {
      seed_corpus(value);
      std::exit(EXIT_SUCCESS);
    }
  }
  chosen_reader = &reader_named(name);
}

void try_input(const std::string& bytes) {
  read_bytes(*chosen_reader, bytes);
  if (const std::string sealed = chosen_reader->seal(bytes); sealed != bytes) read_bytes(*chosen_reader, sealed);
}

}  // namespace
}  // namespace lockstep::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  lockstep::test::initialize(std::span(*arguments, *count));
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  lockstep::test::try_input({data, size});
  return 0;
}
