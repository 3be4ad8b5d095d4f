#include "lockstep/formats/idx.h"
#include "lockstep/formats/safetensors.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

using namespace std::string_literals;

constexpr int64_t kMemory = int64_t{1} << 30;

TEST(Idx, ReadsPlainAndGzippedAlikeWhateverTheName) {
  const ScratchFolder scratch;
  const std::string bytes = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\1\2\3\4\5\xFF"s;
  write_file(scratch / "packed", read_file(scratch.write("a.gz", bytes)));
  write_file(scratch / "unpacked-by-a-browser.gz", bytes);
  for (const Path& path :
       {scratch.write("a", bytes), scratch / "a.gz", scratch / "packed", scratch / "unpacked-by-a-browser.gz"}) {
    const IdxArray array = read_idx(path, kMemory);
    EXPECT_EQ(array.shape, (Shape{2, 3}));
    EXPECT_THAT(array.values, ElementsAre(1, 2, 3, 4, 5, 255));
  }
}

TEST(Idx, RefusesEveryTruncationByName) {
  const ScratchFolder scratch;
  for (const char* name : {"whole", "whole.gz"}) {
    const std::string whole = read_file(scratch.write(name, idx_bytes({4, 3, 3}, 29)));
    for (std::size_t size = 0; size < whole.size(); ++size) {
      write_file(scratch / "cut", whole.substr(0, size));
      EXPECT_THAT(refusal_of([&] { read_idx(scratch / "cut", kMemory); }), HasSubstr(scratch / "cut")) << size;
    }
  }
}

TEST(Idx, RefusesAFileThatLies) {
  const ScratchFolder scratch;
  const auto refusal = [&](const std::string& bytes) {
    write_file(scratch / "file", bytes);
    return refusal_of([&] { read_idx(scratch / "file", kMemory); });
  };
  EXPECT_THAT(refusal("<html>404</html>"), HasSubstr("not an idx file"));
  EXPECT_THAT(refusal(idx_bytes({3}, 9) + "x"), HasSubstr("holds more"));
  EXPECT_THAT(refusal(idx_bytes({0}, 9)), HasSubstr("at least 1"));
  EXPECT_THAT(refusal("\0\0\x08\x01\x7F\0\0\0"s), HasSubstr("memory"));
  EXPECT_THAT(refusal("\0\0\x08\x03"s + std::string(12, '\xFF')), HasSubstr("memory"));

  std::string packed = read_file(scratch.write("a.gz", idx_bytes({300}, 256)));
  packed[packed.size() - 6] ^= 1;  // In the checksum.
  EXPECT_THAT(refusal(packed), HasSubstr("damaged"));
}

TEST(Safetensors, WritesTheHeaderThatTheFormatDefines) {
  const std::string json =
      R"({"a":{"data_offsets":[0,8],"dtype":"I64","shape":[1]},"b":{"data_offsets":[8,32],"dtype":"F32","shape":[2,3]}})";
  EXPECT_EQ(safetensors_header({{"b", f32({2, 3})}, {"a", i64({1})}}), "\x70\0\0\0\0\0\0\0"s + json + "  ");
}

TEST(Safetensors, ReadsPiecesAndRefusesEveryTruncation) {
  const ScratchFolder scratch;
  const TensorTypes types{{"a", {DType::kU8, {3}}}, {"b", {DType::kU8, {2, 2}}}};
  const std::string whole = safetensors_header(types) + "abcwxyz";
  const SafetensorsReader reader(scratch.write("whole", whole));
  EXPECT_EQ(reader.tensors(), types);
  std::string piece = "..";
  reader.read("b", 1, std::as_writable_bytes(std::span(piece)));
  EXPECT_EQ(piece, "xy");

  for (std::size_t size = 0; size < whole.size(); ++size) {
    const Path cut = scratch.write("cut", whole.substr(0, size));
    EXPECT_THAT(refusal_of([&] { SafetensorsReader{cut}; }), HasSubstr(cut)) << size;
  }
}

TEST(File, ReplacesWholeFilesAndSweepsOnlyItsOwnTemporaries) {
  const ScratchFolder scratch;
  replace_file(scratch / "file", "old and long");
  replace_file(scratch / "file", "new");
  write_file(temporary_name(scratch / "file"), "left by a crash");
  scratch.write(".notes", "a user's");
  remove_temporaries(scratch.path());
  EXPECT_EQ(read_file(scratch / "file"), "new");
  EXPECT_THAT(names_in(scratch.path()), ElementsAre(".notes", "file"));
}

}  // namespace
}  // namespace lockstep::test
