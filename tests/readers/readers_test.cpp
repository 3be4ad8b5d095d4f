#include "readers/readers.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>

#include "lockstep/core/error.h"
#include "lockstep/formats/safetensors.h"
#include "lockstep/formats/tfrecord.h"
#include "readers/writers.h"
#include "support/files.h"

namespace {

std::atomic<std::size_t> largest_allocation;
std::atomic<std::size_t> allocations;

}  // namespace

void* operator new(std::size_t bytes) {
  ++allocations;
  if (bytes > largest_allocation) largest_allocation = bytes;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace lockstep::test {
namespace {

using namespace std::string_literals;

/// Also holds the reader to the bound on a single allocation: 2 MiB, and 16 times the file. It does not see malloc(),
/// which the C libraries use, but scripts/fuzz does.
Outcome attempt(std::string_view reader, const std::string& bytes) {
  largest_allocation = 0;
  Outcome outcome = read_bytes(reader_named(reader), bytes);
  EXPECT_LE(largest_allocation.load(), 2 * kMebibyte + 16 * bytes.size());
  return outcome;
}

std::string refusal(std::string_view reader, const std::string& bytes) { return attempt(reader, bytes).refusal; }

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (; count > 0; --count) all += text;
  return all;
}

/// Overwrites, inserts or removes a little, often in the header, and often with what makes an extreme number.
std::string mutated(std::string bytes, std::mt19937& random) {
  static const Items words{
      "\0"s, "\x7F",       "\xFF\xFF\xFF\xFF",     "\0\0\0\0"s, "0", "-", ".5", "e+99", "[", "]", "null",
      "\"",  "4294967296", "18446744073709551615", "77777777"};
  for (unsigned left = 1 + random() % 2; left > 0 && !bytes.empty(); --left) {
    const std::size_t reach = random() % 4 == 0 ? std::min<std::size_t>(bytes.size(), 20) : bytes.size();
    const std::size_t at = random() % reach;
    const std::string& word = words[random() % words.size()];
    const unsigned kind = random() % 4;
    if (kind == 0) bytes[at] = static_cast<char>(bytes[at] ^ 1U << random() % 8);
    if (kind == 1) bytes.replace(at, word.size(), word);
    if (kind == 2) bytes.insert(at, word);
    if (kind == 3) bytes.erase(at, word.size());
  }
  return bytes;
}

void check_round_trips(const Reader& reader) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    const Sample sample = reader.make_sample(random);
    const Outcome outcome = attempt(reader.name, sample.bytes);
    ASSERT_EQ(outcome.refusal, "") << "seed " << seed;
    ASSERT_EQ(outcome.items, sample.items) << "seed " << seed;
  }
}

void check_truncations(const Reader& reader) {
  constexpr std::size_t kTruncations = 1500;
  std::mt19937 random(1);
  for (std::size_t done = 0; done < kTruncations;) {
    const Sample sample = reader.make_sample(random);
    for (std::size_t size = 0; size < sample.bytes.size(); ++size, ++done) {
      if (sample.other_files.contains(size)) continue;
      const Outcome outcome = attempt(reader.name, sample.bytes.substr(0, size));
      const auto valid = sample.valid_prefixes.find(size);
      ASSERT_EQ(outcome.refusal.empty(), valid != sample.valid_prefixes.end()) << size << " " << outcome.refusal;
      if (!outcome.refusal.empty()) continue;
      ASSERT_EQ(outcome.items, Items(sample.items.begin(), sample.items.begin() + valid->second)) << size;
    }
  }
}

/// read_bytes() throws for a wrong outcome. That both right ones occur shows that the damage gets past the checksums.
void check_mutations(const Reader& reader) {
  constexpr int kSamples = 20;
  constexpr int kMutations = 40;
  int refused = 0;
  int changed = 0;
  for (int seed = 0; seed < kSamples; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Sample sample = reader.make_sample(random);
    for (int round = 0; round < kMutations; ++round) {
      const std::string damaged = mutated(sample.bytes, random);
      const Outcome outcome = attempt(reader.name, round % 4 == 0 ? damaged : reader.seal(damaged));
      refused += outcome.refusal.empty() ? 0 : 1;
      changed += outcome.refusal.empty() && (outcome.items != sample.items || sample.items.empty()) ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_GT(changed, 0);
}

TEST(Readers, ReadWhatWasWritten) {
  for (const Reader& reader : all_readers()) {
    SCOPED_TRACE(reader.name);
    check_round_trips(reader);
  }
}

TEST(Readers, RefuseEveryTruncationThatIsNoValidFile) {
  for (const Reader& reader : all_readers()) {
    SCOPED_TRACE(reader.name);
    if (reader.name != "image") check_truncations(reader);  // The image module's tests cut its files.
  }
}

TEST(Readers, ReadOrRefuseDamage) {
  for (const Reader& reader : all_readers()) {
    SCOPED_TRACE(reader.name);
    check_mutations(reader);
  }
}

TEST(Readers, RefuseDeepJsonAndQuoteLongJsonBriefly) {
  for (const std::string name : {"safetensors", "manifest", "config", "preprocessor", "tokenizer"}) {
    const auto refusal_of_json = [&](const std::string& json) {
      return refusal(name, name == "safetensors" ? safetensors_file(json, "") : json);
    };
    const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
    EXPECT_THAT(refusal_of_json(R"({"a\\":"\"","model_type":)" + deep + "}"), HasSubstr("nested more than")) << name;
    EXPECT_THAT(refusal_of_json('"' + deep), HasSubstr("missing closing quote")) << name;
  }
}

TEST(Readers, RefuseJsonOfTooManyValues) {
  const std::string wide = "[" + std::string(8'000'000, ',');
  EXPECT_THAT(refusal("safetensors", safetensors_file(wide, "")), HasSubstr("more than 2,000,000 values"));
  EXPECT_THAT(refusal("config", wide), HasSubstr("more than 2,000,000 values"));
  EXPECT_THAT(refusal("tokenizer", wide), HasSubstr("more than 4,000,000 values"));
  EXPECT_THAT(refusal("manifest", wide), HasSubstr("more than 8,000,000 values"));
  EXPECT_THAT(refusal("manifest", "{" + repeated(R"("a":0,)", 10'001)), HasSubstr("more than 10,000 keys"));
}

// In quadratic time this would take longer than a test may.
TEST(Readers, ReadManySiblingObjects) {
  const std::string json = R"({"model_type":"vit","unused":[)" + repeated("{},", 900'000) + "{}]}";
  EXPECT_EQ(refusal("config", json), "");
}

std::string tensor(const std::string& name, const std::string& dtype, const std::string& shape,
                   const std::string& offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, dtype, shape, offsets);
}

TEST(Safetensors, RefusesAHeaderThatLies) {
  const auto lie = [](const std::string& tensors) {
    return refusal("safetensors", safetensors_file("{" + tensors + "}", "abcd"));
  };
  const std::string whole = tensor("a", "U8", "[4]", "[0,4]");
  ASSERT_EQ(lie(whole), "");
  EXPECT_THAT(lie(whole + "," + tensor("b", "U8", "[2]", "[2,4]")), HasSubstr("no gap or overlap"));
  EXPECT_THAT(lie(tensor("a", "U8", "[3]", "[1,4]")), HasSubstr("no gap or overlap"));
  EXPECT_THAT(lie(tensor("a", "U8", "[3]", "[0,3]")), HasSubstr("take 3 bytes, and it holds 4"));
  EXPECT_THAT(lie(tensor("a", "F32", "[1000000000]", "[0,4000000000]")), HasSubstr("and it holds 4"));
  EXPECT_THAT(lie(tensor("a", "F64", "[4]", "[0,4]")), HasSubstr("cannot lie at"));
  EXPECT_THAT(lie(tensor("a", "U8", "[4]", "[4,0]")), HasSubstr("cannot lie at"));
  EXPECT_THAT(lie(tensor("a", "U8", "[4]", "[0,4,4]")), HasSubstr("two numbers"));
  EXPECT_THAT(lie(tensor("a", "U9", "[4]", "[0,4]")), HasSubstr("U9 is not known"));
  EXPECT_THAT(lie(tensor("a", "U8", "[4611686018427387905,4]", "[0,4]")), HasSubstr("more elements"));
  for (const char* shape : {"[4.5]", "[-4]", "[1e300]", "[4,true]", "[18446744073709551615]", "4", R"({"x":4})"}) {
    EXPECT_THAT(lie(tensor("a", "U8", shape, "[0,4]")), HasSubstr("whole numbers")) << shape;
  }
  EXPECT_THAT(refusal("safetensors", safetensors_file("null", "")), HasSubstr("JSON object"));
  EXPECT_THAT(refusal("safetensors", little_endian(99'000'000, 8) + "{}"), HasSubstr("claims a header"));
}

TEST(Safetensors, RefusesATensorThatItCannotHoldOnlyWhenItIsWanted) {
  const std::string header =
      fmt::format("{{{},{},{},{},{}}}", tensor("double", "F64", "[1]", "[0,8]"),
                  tensor("empty", "F32", "[3,0]", "[8,8]"), tensor("mask", "BOOL", "[]", "[8,9]"),
                  tensor("seven_axes", "F16", "[1,1,1,1,1,1,1]", "[9,11]"), tensor("wanted", "F32", "[1]", "[11,15]"));
  const ScratchFolder scratch;
  const Path path = scratch.write("file", safetensors_file(header, std::string(11, 'x') + "\0\0\xC0\x3F"s));
  const SafetensorsReader reader(path);
  EXPECT_THAT(reader.read_floats("wanted"), ElementsAre(1.5F));
  for (const char* name : {"double", "empty", "mask", "seven_axes"}) {
    EXPECT_THAT(refusal_of([&] { reader.read_floats(name); }), AllOf(HasSubstr(path), HasSubstr(name)));
  }
}

TEST(Safetensors, WidensHalvesExactly) {
  const auto widened = [](const std::string& dtype, std::uint16_t bits) {
    const ScratchFolder scratch;
    const std::string file = safetensors_file("{" + tensor("a", dtype, "[]", "[0,2]") + "}", little_endian(bits, 2));
    return SafetensorsReader(scratch.write("file", file)).read_floats("a").at(0);
  };
  using Cases = std::map<std::uint16_t, float>;
  const Cases f16{{0x0000, 0},     {0x0001, 0x1p-24F}, {0x03FF, 0x3FFp-24F}, {0x0400, 0x1p-14F}, {0x3C01, 0x1.004p0F},
                  {0x7BFF, 65504}, {0x7C00, INFINITY}, {0xC000, -2},         {0xFC00, -INFINITY}};
  const Cases bf16{{0x0001, 0x1p-133F}, {0x3F81, 0x1.02p0F}, {0x7F7F, 0x1.FEp127F}, {0x7F80, INFINITY}, {0xC000, -2}};
  for (const auto& [bits, value] : f16) EXPECT_EQ(widened("F16", bits), value) << bits;
  for (const auto& [bits, value] : bf16) EXPECT_EQ(widened("BF16", bits), value) << bits;
  for (const char* dtype : {"F16", "BF16"}) {
    EXPECT_TRUE(std::isnan(widened(dtype, 0x7FC1))) << dtype;
    EXPECT_TRUE(std::signbit(widened(dtype, 0x8000))) << dtype;
  }
}

TEST(Readers, ComputeTheKnownCrc32c) {
  EXPECT_EQ(masked_crc32c("123456789"), 0xC78AB0E5U);
  EXPECT_EQ(bitwise_masked_crc32c("123456789"), 0xC78AB0E5U);
}

TEST(Readers, NoticeAnyFlippedBitInATfRecord) {
  const std::string whole = tfrecord(image_example("pixels", 3, true));
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string damaged = whole;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1U << bit % 8);
    EXPECT_NE(refusal("tfrecord", damaged), "") << bit;
  }
}

TEST(Readers, RefuseATfRecordThatLies) {
  const auto claim = [](std::uint64_t bytes) {
    return refusal("tfrecord", seal_tfrecords(little_endian(bytes, 8) + std::string(20, '\0')));
  };
  EXPECT_THAT(claim(400'000'000), HasSubstr("cut short"));
  EXPECT_THAT(claim(~std::uint64_t{0}), HasSubstr("the limit is"));

  const std::string empty_fields = repeated(proto_field(1, ""), 100'001);
  const std::string long_list = proto_field(1, proto_field(2, proto_field(1, empty_fields)));
  for (const std::string& features : {empty_fields, long_list}) {
    EXPECT_THAT(refusal("tfrecord", tfrecord(proto_field(1, features))), HasSubstr("more than 100,000 fields"));
  }
  EXPECT_EQ(refusal("tfrecord", tfrecord(image_example(empty_fields, 0, true))), "");  // An image is not fields.
}

TEST(Readers, RefuseATarThatWouldLoseOrMixMembers) {
  const auto amid_others = [](const std::string& members) {
    return refusal("tar", tar_member("first", "1") + members + tar_member("last", "2") + tar_end());
  };
  ASSERT_EQ(amid_others(tar_member("a", "")), "");
  EXPECT_THAT(amid_others("b" + tar_member("a", "").substr(1)), HasSubstr("damaged"));
  EXPECT_THAT(amid_others(std::string(kTarBlock, '\0')), HasSubstr("damaged"));
  EXPECT_THAT(amid_others(tar_member("PaxHeader", "99 path=a\n", 'x')), HasSubstr("damaged"));
  EXPECT_THAT(amid_others(pax_member("SCHILY.realsize", "1000")), HasSubstr("two sizes"));
  EXPECT_THAT(amid_others(pax_member("size", "4000000000")), HasSubstr("cut short"));
  for (const std::uint64_t bytes : {std::uint64_t{1} << 30U, std::uint64_t{1} << 62U, ~std::uint64_t{0}}) {
    for (const char type : {'0', 'x', 'g', 'L', 'K'}) EXPECT_NE(amid_others(tar_header("a", bytes, type)), "") << type;
  }
  EXPECT_THAT(amid_others(tar_member("link", "", '2')), HasSubstr("link"));
  const std::string long_text(200'000, 'a');
  EXPECT_THAT(amid_others(pax_member("comment", long_text)), HasSubstr("of headers"));
  EXPECT_THAT(amid_others(tar_member("././@LongLink", long_text, 'L')), HasSubstr("of headers"));
  EXPECT_NE(amid_others(repeated(pax_member("comment", "a"), 1000)), "");
}

TEST(Readers, ReadATarOfLargeMembersAndForeignNames) {
  const std::string large(300'000, 'a');
  const std::string members = tar_member("a", large) + pax_member("path", "é") + tar_member("e", "1") +
                              pax_member("comment", std::string(100'000, 'c')) + tar_member("\xE9", "2");
  EXPECT_EQ(attempt("tar", members + tar_end()).items, (Items{"a " + large, "é 1", "\xE9 2"}));
}

TEST(Idx, TakesMemoryOnlyForWhatTheFileHolds) {
  const std::string lie = idx_file({60'000, 280, 280}, "abc");
  EXPECT_THAT(refusal("idx", lie), HasSubstr("it holds 3;"));
  EXPECT_THAT(refusal("idx", gzip(lie)), HasSubstr("it holds 3;"));
  const std::string black(1'500'000, '\0');
  EXPECT_EQ(attempt("idx", gzip(idx_file({1500, 1000}, black))).items, (Items{"[1500,1000]", black}));
}

TEST(Readers, RefuseACifarLabelOutsideTheClasses) {
  const std::string rgb(3072, 'a');
  EXPECT_THAT(refusal("cifar10", cifar_record("\x0A", rgb)), HasSubstr("the label 10"));
  EXPECT_THAT(refusal("cifar100", cifar_record("\x01\x64", rgb)), HasSubstr("the label 100"));
  EXPECT_THAT(refusal("cifar10", cifar_record("\x01\x01", rgb)), HasSubstr("not CIFAR-10"));
}

TEST(Checkpoint, RefusesAManifestWhoseNumbersLie) {
  const auto with = [](const std::string& key, const std::string& value) {
    std::map<std::string, std::string> values{{"step", "1"},  {"data_position", "0"}, {"micro_batch_size", "1"},
                                              {"ranks", "1"}, {"config", "{}"},       {"files", "{}"}};
    values[key] = value;
    std::string text = R"({"format_version":1)";
    for (const auto& [name, json] : values) text += fmt::format(R"(,"{}":{})", name, json);
    return refusal("manifest", seal_manifest(text + "}"));
  };
  ASSERT_EQ(with("step", "2"), "");
  for (const std::string key : {"step", "data_position", "micro_batch_size", "ranks", "threads", "data_crc32"}) {
    for (const char* value : {"-1", "1.5", "1e+99", "18446744073709551615", "true"}) {
      EXPECT_THAT(with(key, value), HasSubstr(key + " is out of range")) << value;
    }
  }
  for (const std::string key : {"ranks", "threads", "data_crc32"}) {
    EXPECT_THAT(with(key, "4294967297"), HasSubstr(key + " is out of range"));
  }
  for (const std::string key : {"config", "files", "engines"}) {
    EXPECT_THAT(with(key, "[]"), HasSubstr(key + " must be an object"));
  }
}

TEST(Checkpoint, ParsesAManifestWithoutCopyingWhatIsNested) {
  constexpr int kNames = 10'000;
  std::string json = "[" + repeated(R"("name",)", kNames) + "0]";
  for (int depth = 0; depth < 10; ++depth) json = fmt::format(R"({{"a":{},"b":0,"c":0,"d":0,"e":0}})", json);
  allocations = 0;
  EXPECT_THAT(refusal("manifest", json), HasSubstr("format_version"));
  EXPECT_LT(allocations.load(), 2 * kNames);
}

TEST(Readers, RefuseAnImageSideThatIsNoWholeNumber) {
  for (const char* side : {"4294967520", "224.5", "1e300", "0", "true"}) {
    const std::string json = fmt::format(R"({{"size":{{"shortest_edge":{}}}}})", side);
    EXPECT_THAT(refusal("preprocessor", json), HasSubstr("preprocessor_config.json: an image's side")) << side;
  }
}

}  // namespace
}  // namespace lockstep::test
