#include "readers/readers.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <fstream>
#include <stdexcept>

#include "checkpoint/manifest.h"
#include "lockstep/formats/cifar.h"
#include "lockstep/formats/idx.h"
#include "lockstep/formats/tar.h"
#include "lockstep/formats/tfrecord.h"
#include "lockstep/hub/folder.h"
#include "lockstep/image/image.h"
#include "lockstep/jinja/template.h"
#include "lockstep/text/token_file.h"
#include "lockstep/text/tokenizer.h"
#include "readers/writers.h"
#include "text/record_file.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;
using Random = std::mt19937;

/// So generous that no lie is caught by the limit alone.
constexpr int64_t kMemoryLimit = int64_t{1} << 40;

void require(bool holds, const std::string& promise) {
  if (!holds) throw std::logic_error("this does not hold: " + promise);
}

std::uint32_t between(Random& random, std::uint32_t low, std::uint32_t high) {
  return low + random() % (high - low + 1);
}

std::string noise(Random& random, std::size_t bytes) {
  std::string text(bytes, '\0');
  for (char& byte : text) byte = static_cast<char>(random());
  return text;
}

std::string text_of(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// In place, which is several times faster than making the file anew.
void put_file(const Path& path, std::string_view bytes) {
  if (!fs::exists(path)) File::create(path);
  std::ofstream stream(path, std::ios::in | std::ios::binary);
  require(static_cast<bool>(stream << bytes << std::flush), "the temporary folder can be written");
  fs::resize_file(path, bytes.size());
}

std::string unchanged(std::string bytes) { return bytes; }

Items read_safetensors(const Path& path) {
  const SafetensorsReader reader(path);
  Items items;
  int64_t unclaimed = File::open(path).size();
  for (const auto& [name, type] : reader.tensors()) {
    require((unclaimed -= type.bytes()) > 0, "the tensors together fit in the file");
    std::string bytes(type.bytes(), '\0');
    reader.read(name, 0, std::as_writable_bytes(std::span(bytes)));
    if (is_floating(type.dtype) || type.dtype == DType::kF16) {
      require(std::ssize(reader.read_floats(name)) == type.shape.elements(), "each element gives a float");
    }
    items.push_back(fmt::format("{} {} {}", name, to_string(type), bytes));
  }
  return items;
}

Sample safetensors_sample(Random& random) {
  struct Type {
    const char* stored;
    const char* ours;
    std::uint32_t bytes;
  };
  constexpr auto kTypes = std::to_array<Type>({{"F32", "f32", 4},
                                               {"BF16", "bf16", 2},
                                               {"F16", "f16", 2},
                                               {"U8", "u8", 1},
                                               {"I32", "i32", 4},
                                               {"I64", "i64", 8}});
  Sample sample;
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  // The data lies in the opposite order to the names.
  for (std::uint32_t index = between(random, 1, 4); index > 0; --index) {
    const Type& type = kTypes[random() % kTypes.size()];
    std::string shape;
    std::size_t bytes = type.bytes;
    for (std::uint32_t axes = between(random, 0, 3); axes > 0; --axes) {
      const std::uint32_t extent = between(random, 1, 3);
      shape += (shape.empty() ? "" : ",") + std::to_string(extent);
      bytes *= extent;
    }
    const std::string content = noise(random, bytes);
    header += fmt::format(R"(,"t{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", index, type.stored, shape,
                          data.size(), data.size() + bytes);
    data += content;
    sample.items.insert(sample.items.begin(), fmt::format("t{} {}[{}] {}", index, type.ours, shape, content));
  }
  sample.bytes = safetensors_file(header + "}", data);
  return sample;
}

Items read_tfrecords(const Path& path) {
  const File file = File::open(path);
  Items items;
  for (int64_t offset = 0, end = file.size(), bytes = 0; offset < end; offset += bytes) {
    bytes = tfrecord_bytes_at(file, offset, kMemoryLimit);
    require(bytes >= kTfRecordFrameBytes && bytes <= end - offset, "a record lies within the file");
    const ImageExample example =
        at_place(path.string(), [&] { return parse_image_example(file.read_text(offset, bytes)); });
    items.push_back(fmt::format("{} {}", example.label.value_or(-1), example.encoded.value_or("none")));
  }
  return items;
}

Sample tfrecord_sample(Random& random) {
  Sample sample;
  for (std::uint32_t left = between(random, 1, 4); left > 0; --left) {
    sample.valid_prefixes[sample.bytes.size()] = sample.items.size();
    const std::string encoded = noise(random, between(random, 0, 150));
    const std::uint32_t label = between(random, 0, 1000);
    sample.bytes += tfrecord(image_example(encoded, label, random() % 2 == 0));
    sample.items.push_back(fmt::format("{} {}", label, encoded));
  }
  return sample;
}

Items read_tar(const Path& path) {
  const File file = File::open(path);
  Items items;
  int64_t end = 0;
  for_each_tar_member(file, [&](const TarMember& member) {
    require(member.offset >= end + int64_t{kTarBlock} && member.bytes >= 0, "a member follows the one before");
    end = member.offset + member.bytes;
    require(end <= file.size(), "a member lies within the file");
    items.push_back(member.name + " " + file.read_text(member.offset, member.bytes));
  });
  return items;
}

Sample tar_sample(Random& random) {
  Sample sample{random() % 2 == 0 ? tar_member("folder/", "", '5') : ""};
  for (std::uint32_t left = between(random, 1, 2); left > 0; --left) {
    const std::uint32_t style = random() % 3;
    const std::string name = fmt::format("{}{}.jpg", std::string(style == 0 ? 5 : 120, 'n'), left);
    if (style == 1) sample.bytes += pax_member("path", name);
    if (style == 2) sample.bytes += tar_member("././@LongLink", name + '\0', 'L');
    const std::string content = noise(random, between(random, 0, 600));
    sample.bytes += tar_member(name, content);
    sample.items.push_back(fmt::format("{} {}", name, content));
  }
  sample.bytes += tar_end();
  // Half of the end mark is enough.
  for (std::size_t lost = 1; lost <= kTarBlock; ++lost) {
    sample.valid_prefixes[sample.bytes.size() - lost] = sample.items.size();
  }
  return sample;
}

Items read_idx_array(const Path& path) {
  const IdxArray array = read_idx(path, kMemoryLimit);
  require(std::ssize(array.values) == array.shape.elements(), "the values fill the shape");
  return {to_string(array.shape), text_of(array.values)};
}

Sample idx_sample(Random& random) {
  std::vector<std::uint32_t> extents(between(random, 1, 4));
  Shape shape;
  for (std::uint32_t& extent : extents) shape = shape.appended(extent = between(random, 1, 5));
  const std::string values = noise(random, shape.elements());
  const std::string file = idx_file(extents, values);
  return {random() % 2 == 0 ? file : gzip(file), {to_string(shape), values}};
}

constexpr std::size_t kCifarImageBytes = kCifarSide * kCifarSide * 3;

template <int Classes, CifarEdition Edition = CifarEdition::kBinary>
Items read_cifar_images(const Path& path) {
  CifarImages images;
  at_place(path.string(), [&] { add_cifar_batch(read_small_file(path, kMemoryLimit), Edition, Classes, images); });
  require(images.pixels.size() == images.labels.size() * kCifarImageBytes, "each label has an image");
  Items items;
  for (std::size_t index = 0; index < images.labels.size(); ++index) {
    require(images.labels[index] < Classes, "a label is one of the classes");
    const auto pixels = std::span(images.pixels).subspan(index * kCifarImageBytes, kCifarImageBytes);
    items.push_back(std::to_string(images.labels[index]) + " " + text_of(pixels));
  }
  return items;
}

template <int Classes>
Sample cifar_sample(Random& random) {
  Sample sample;
  for (std::uint32_t left = between(random, 1, 2); left > 0; --left) {
    if (!sample.items.empty()) sample.valid_prefixes[sample.bytes.size()] = sample.items.size();
    const std::uint32_t label = random() % Classes;
    const std::string coarse = Classes == 100 ? little_endian(label / 5, 1) : "";
    const std::string rgb = noise(random, kCifarImageBytes);
    sample.bytes += cifar_record(coarse + little_endian(label, 1), rgb);
    sample.items.push_back(fmt::format("{} {}", label, rgb));
  }
  return sample;
}

Sample cifar_pickle_sample(Random& random) {
  Sample sample;
  std::string labels;
  std::string planes;
  for (std::uint32_t left = between(random, 1, 2); left > 0; --left) {
    labels += static_cast<char>(random() % 10);
    const std::string rgb = noise(random, kCifarImageBytes);
    planes += cifar_record("", rgb);
    sample.items.push_back(fmt::format("{} {}", int{labels.back()}, rgb));
  }
  sample.bytes = cifar_pickle(labels, planes);
  return sample;
}

/// The items are the texts.
Items read_records(const Path& path) {
  RecordFile file(path, {"text"}, RecordFile::Expected::kRecords);
  Items items;
  while (std::optional<FileRecord> record = file.plain() == nullptr ? file.next() : std::nullopt) {
    at_place(path.string(), [&] {
      nlohmann::json fields = record->take_fields();
      items.push_back(take_text(fields, "text").value_or(""));
    });
  }
  return items;
}

std::string awkward_cell(Random& random) {
  constexpr std::string_view kSymbols = "ab ,;{}[]\"\\\n";
  std::string text = "a";
  for (std::uint32_t left = between(random, 0, 20); left > 0; --left) text += kSymbols[random() % kSymbols.size()];
  return text;
}

Sample json_array_sample(Random& random) {
  Sample sample{.bytes = "[", .valid_prefixes = {{0, 0}}};
  for (std::uint32_t left = between(random, 1, 4); left > 0; --left) {
    const nlohmann::json record{{"more", {{"x", nullptr}}}, {"text", sample.items.emplace_back(awkward_cell(random))}};
    sample.bytes += record.dump(random() % 2 == 0 ? -1 : 1) + (left > 1 ? "," : "]");
  }
  return sample;
}

Sample csv_sample(Random& random) {
  Sample sample{.bytes = "id,text", .valid_prefixes = {{0, 0}}};
  for (std::uint32_t left = between(random, 1, 4); left > 0; --left) {
    for (const std::size_t line_break : {0, 1})
      sample.valid_prefixes[sample.bytes.size() + line_break] = sample.items.size();
    sample.other_files.insert((sample.bytes += "\n7,").size());
    sample.bytes += '"';
    for (const char symbol : sample.items.emplace_back(awkward_cell(random))) {
      if (symbol == '"') sample.other_files.insert((sample.bytes += symbol).size());
      sample.bytes += symbol;
    }
    sample.bytes += '"';
  }
  return sample;
}

Items items_of(const Manifest& manifest) {
  Items items{fmt::format("{} {} {} {} {}", manifest.step, manifest.data_position, manifest.micro_batch_size,
                          manifest.ranks, manifest.threads),
              manifest.config, manifest.platform,
              manifest.data_checksum ? std::to_string(*manifest.data_checksum) : "none"};
  for (const auto& [name, engine] : manifest.engines) items.push_back(fmt::format("{} {}", name, engine));
  for (const auto& [name, value] : manifest.metrics) items.push_back(fmt::format("{} {}", name, value));
  return items;
}

Items read_manifest_items(const Path& path) {
  const Manifest manifest = read_checkpoint_manifest(path.parent_path());
  require(manifest.step >= 1 && manifest.micro_batch_size >= 1 && manifest.ranks >= 1, "counts are positive");
  require(manifest.data_position >= 0 && manifest.threads >= 0, "no number is negative");
  require(manifest.config.starts_with('{'), "the config is an object");
  return items_of(manifest);
}

Sample manifest_sample(Random& random) {
  Manifest manifest{between(random, 1, 1U << 31U), between(random, 0, 1U << 31U), between(random, 1, 512),
                    static_cast<int>(between(random, 1, 64)), R"({"model":{"names":["a\"[","é"],"dropout":0.1}})"};
  if (random() % 2 == 0) {
    manifest.engines["x[1,2]"] = between(random, 0, 99);
    manifest.data_checksum = random();
    manifest.threads = static_cast<int>(between(random, 1, 64));
    manifest.platform = "avx2";
    manifest.metrics["loss"] = between(random, 0, 999) / 7.0;
  }
  std::string text = format_manifest({manifest, {{"model.safetensors", {between(random, 8, 9999), 7}}}});
  if (random() % 2 == 0) return {text, items_of(manifest), {{text.size() - 1, items_of(manifest).size()}}};
  std::erase_if(text, [](char symbol) { return symbol == ' ' || symbol == '\n'; });  // As seal_manifest() needs it.
  return {text, items_of(manifest)};
}

Items read_image(const Path& path) {
  const std::string bytes = read_small_file(path, kMemoryLimit);
  const auto file = std::as_bytes(std::span(bytes));
  at_place(path.string(), [&] {
    const image::Size size = image::measure(file).size;
    const int64_t pixels = size.height * size.width;
    require(size.height >= 1 && size.width >= 1 && pixels <= image::kMaxPixels, "the size is within the limits");
    // A few bytes can honestly hold a vast plain image, which takes as much memory as any other.
    if (pixels > 100'000 || std::max(size.height, size.width) > 10'000) return;
    const image::Box corner{size.height / 2, size.width / 2, {(size.height + 1) / 2, (size.width + 1) / 2}};
    std::array<std::byte, std::size_t{5} * 7 * 3> rgb{};
    for (const image::Box& crop : {corner, image::Box{.size = size}}) {
      image::render(file, {.crop = crop, .resized = {5, 7}, .window = {.size = {5, 7}}}, rgb);
    }
  });
  return {};
}

/// The tests of the image module hold these files to Pillow's pixels, so they have no items here.
Sample image_sample(Random& random) {
  std::vector<Path> files;
  for (const Path& path : fs::directory_iterator(LOCKSTEP_SOURCE_DIR "/tests/data/images")) {
    if (path.extension() != ".txt") files.push_back(path);
  }
  std::sort(files.begin(), files.end());
  return {read_small_file(files[random() % files.size()], kMemoryLimit)};
}

/// Null for a model of text.
std::shared_ptr<const ImageClassifier> read_model_folder(const Path& folder) {
  put_file(folder / "model.safetensors", safetensors_file("{}", ""));
  const hub::ModelFolder model(folder);
  auto classifier = std::dynamic_pointer_cast<const ImageClassifier>(model.config().model);
  require(!classifier || classifier->preprocessing.size.size() == 2, "the model takes images of one size");
  return classifier;
}

Items read_model_config(const Path& path) {
  put_file(path.parent_path() / "preprocessor_config.json", "{}");
  const auto classifier = read_model_folder(path.parent_path());
  return classifier ? classifier->class_names : Items{};
}

Sample model_config_sample(Random& random) {
  constexpr std::array kLanguageModels{
      R"({"model_type":"gpt2","n_embd":64,"n_head":4,"n_inner":null,"n_positions":32,"vocab_size":100})",
      R"({"model_type":"mistral","hidden_size":64,"num_attention_heads":4,"head_dim":16,"sliding_window":32})",
      R"({"model_type":"llama","num_key_value_heads":8,"rope_scaling":{"rope_type":"llama3","factor":8,)"
      R"("low_freq_factor":1,"high_freq_factor":4,"original_max_position_embeddings":8192}})"};
  if (random() % 3 == 0) return {kLanguageModels[random() % kLanguageModels.size()]};
  constexpr std::array kModels{
      R"("model_type":"resnet","depths":[2,2,2,2],"layer_type":"basic","hidden_sizes":[64,128,256,512],"id2label")",
      R"("model_type":"vit","hidden_size":192,"num_attention_heads":3,"image_size":32,"patch_size":8,"id2label")",
      R"("architecture":"resnet18","num_classes":2,"pretrained_cfg":{"tag":"a1_in1k","crop_pct":0.95},"label_names")",
      R"("architecture":"vit_tiny_patch16_224","input_size":[3,64,64],"mean":[0.5,0.5,0.5],"label_names")"};
  const Items names{fmt::format("cat {}", random()), fmt::format("dog {}", random())};
  return {fmt::format(R"({{{}:{{"1":"{}","0":"{}"}}}})", kModels[random() % kModels.size()], names[1], names[0]),
          names};
}

Items read_preprocessor(const Path& path) {
  put_file(path.parent_path() / "config.json", R"({"model_type":"resnet"})");
  const std::vector<int64_t> size = read_model_folder(path.parent_path())->preprocessing.size;
  return {std::to_string(size[0]), std::to_string(size[1])};
}

Sample preprocessor_sample(Random& random) {
  constexpr std::array kForms{
      R"({{"feature_extractor_type":"ConvNextFeatureExtractor","crop_pct":0.875,"resample":3,"size":{0}}})",
      R"({{"image_processor_type":"ViTImageProcessor","image_mean":[0.5,0.4,0.3],"size":{{"height":{0},"width":{0}}}}})",
      R"({{"image_processor_type":"BitImageProcessor","do_center_crop":true,"crop_size":{0},"size":{{"shortest_edge":256}}}})"};
  const std::string side = std::to_string(between(random, 32, 400));
  return {fmt::format(fmt::runtime(kForms[random() % kForms.size()]), side), {side, side}};
}

/// The items are each token, with its text, of "ab<s>".
Items read_tokenizer(const Path& path) {
  const TokenizerFiles files = read_tokenizer_files(path);
  return at_place(path.string(), [&] {
    const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::make(files);
    const std::string_view text = "ab  ba 12, it's\n\u4E2D\xFF <s> abab\r\n b";
    std::vector<Token> tokens{tokenizer->end_of_text().value_or(0), tokenizer->start_of_text().value_or(0)};
    tokenizer->encode(text, false, tokens);
    require(tokenizer->last_cut(text) <= text.size(), "a cut lies within the text");
    std::string decoded;
    for (const Token token : tokens) {
      require(token >= 0 && token < tokenizer->vocabulary(), "a token is in the vocabulary");
      tokenizer->decode(token, decoded.empty(), decoded);
    }
    tokens.clear();
    tokenizer->encode("ab<s>", false, tokens);
    Items items;
    for (const Token token : tokens) {
      items.push_back(fmt::format("{} ", token));
      tokenizer->decode(token, false, items.back());
    }
    return items;
  });
}

Sample tokenizer_sample(Random& random) {
  constexpr std::array kSteps{
      R"({"type":"Digits","individual_digits":true})",
      R"({"type":"Split","pattern":{"Regex":"(?i:'s)|[^\\s\\p{N}]+|\\p{N}{1,3}|\\s+(?!\\S)|.+"},"behavior":"Isolated"})"};
  constexpr const char* kTemplate =
      R"({"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"<s>"}},{"Sequence":{"id":"A"}}],)"
      R"("special_tokens":{"<s>":{"ids":[3]}}})";
  const std::uint32_t merged = between(random, 10, 999);
  const char* step = kSteps[random() % kSteps.size()];
  const char* processor = random() % 2 == 0 ? kTemplate : "null";
  const char* merge = random() % 2 == 0 ? R"("a b")" : R"(["a","b"])";
  return {fmt::format(R"({{"added_tokens":[{{"id":3,"content":"<s>","lstrip":true,"special":true}}],)"
                      R"("pre_tokenizer":{{"type":"Sequence","pretokenizers":[{},)"
                      R"({{"type":"ByteLevel","add_prefix_space":false}}]}},"post_processor":{},)"
                      R"("model":{{"type":"BPE","vocab":{{"a":0,"b":1,"ab":{}}},"merges":[{}]}}}})",
                      step, processor, merged, merge),
          {fmt::format("{} ab", merged), "3 <s>"}};
}

Sample sentencepiece_sample(Random& random) {
  using namespace std::string_literals;
  const std::string unknown = proto_field(1, proto_field(1, "<unk>") + "\x18\x02");
  const std::string user_defined = proto_field(1, proto_field(1, "<s>") + "\x18\x04");
  Sample sample{unknown + user_defined};
  const std::uint32_t others = between(random, 0, 5);
  for (std::uint32_t other = 0; other < others; ++other)
    sample.bytes += proto_field(1, proto_field(1, std::to_string(other)));
  const std::string minus_one = "\x15" + little_endian(0xBF800000, 4);
  for (const char* text : {"ab", "a", "b"}) sample.bytes += proto_field(1, proto_field(1, text) + minus_one);
  const std::string unigram_or_bpe = "\x18" + little_endian(between(random, 1, 2), 1);
  const std::string no_prefix = "\x18\0"s;
  sample.bytes += proto_field(2, unigram_or_bpe) + proto_field(3, no_prefix);
  sample.items = {fmt::format("{} ab", 2 + others), "1 <s>"};
  return sample;
}

constexpr std::uint32_t kTokenVocabulary = 70'000;

Items read_tokens(const Path& path) {
  const File file = File::open(path);
  const TokenFile tokens(file, kTokenVocabulary);
  require(2 * tokens.size() <= file.size(), "the tokens fit in the file");
  std::vector<Token> ids(tokens.size());
  tokens.read(0, ids);
  Items items;
  for (const Token id : ids) {
    require(id >= 0 && id < int64_t{kTokenVocabulary}, "a token is in the vocabulary");
    items.push_back(std::to_string(id));
  }
  return items;
}

Sample tokens_sample(Random& random) {
  enum Form { kBare, kNarrow, kWide };
  const std::uint32_t form = between(random, kBare, kWide);
  const std::uint32_t count = between(random, 1, 200);
  Sample sample;
  if (form != kBare) {
    const std::uint32_t magic = form == kWide ? 20240801 : 20240520;
    sample.bytes = little_endian(magic, 4) + little_endian(form == kWide ? 7 : 1, 4) + little_endian(count, 4);
    sample.bytes.resize(1024);
    sample.valid_prefixes = {{0, 0}};
    sample.other_files = {2};  // One bare token.
  }
  for (std::uint32_t index = 0; index < count; ++index) {
    if (form == kBare) sample.valid_prefixes[sample.bytes.size()] = index;
    const std::uint32_t id = random() % (form == kWide ? kTokenVocabulary : 65536);
    sample.bytes += little_endian(id, form == kWide ? 4 : 2);
    sample.items.push_back(std::to_string(id));
  }
  return sample;
}

Items read_chat_template(const Path& path) {
  static const jinja::Json variables = jinja::Json::parse(
      R"({"messages":[{"role":"user","content":" \u00E9 a,b\n"},{"role":"assistant","calls":[{"n":1.5,"a":null}]}]})");
  std::ifstream file(path, std::ios::binary);
  const std::string source(std::istreambuf_iterator<char>(file), {});
  try {
    const jinja::Rendered rendered = jinja::Template(source, path.string()).render(variables, {.tm_mday = 1});
    std::size_t last_end = 0;
    for (const auto& [begin, end] : rendered.generated) {
      require(last_end <= begin && begin <= end && end <= rendered.text.size(), "the generated ranges are in order");
      last_end = end;
    }
    return rendered.text.empty() ? Items{} : Items{rendered.text};
  } catch (const jinja::Rejection& rejection) {
    return {rejection.what()};
  }
}

Sample chat_template_sample(Random& random) {
  // Each piece of a template, with the text that it gives.
  constexpr auto kPieces = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"{% for m in messages if m.role %}{{ loop.index ~ m['role'][:1] }}{% else %}-{% endfor %}", "1u2a"},
      {"{% generation %}{{ messages[0].content.strip().split(',')[::-1] | first | upper }}{% endgeneration %}", "B"},
      {"{{ messages[-1].calls | tojson(sort_keys=true) }}", R"([{"a": null, "n": 1.5}])"},
      {"{% macro f(a, b=2) %}{{ (a * b, {a: 7 // b}) }}{% endmacro %}{{ f('\\x41') }}", "('AA', {'A': 3})"},
      {"{% set ns = namespace(x=1) %}{% set ns.x | trim %} a {% endset %}{{ ns.x if ns.x is string }}", "a"},
      {"{{ messages | selectattr('role', 'eq', 'user') | map(attribute='role') | sort | join(', ') }}", "user"},
      {"{#- a #} {%- raw %}{{{% endraw %}{{ strftime_now('%Y') | int + range(3) | sum }}", "{{1903"},
  });
  // With a block around everything, only the prefixes before the first tag are valid.
  Sample sample{.bytes = "{% if true %}", .items = {""}, .valid_prefixes = {{0, 0}}, .other_files = {1}};
  for (std::uint32_t left = between(random, 1, 3); left > 0; --left) {
    const auto& [source, text] = kPieces[random() % kPieces.size()];
    sample.bytes += source;
    sample.items[0] += text;
  }
  sample.bytes += "{% endif %}";
  return sample;
}

constexpr auto kReaders = std::to_array<Reader>({
    {"safetensors", "weights.safetensors", read_safetensors, safetensors_sample, seal_safetensors},
    {"tfrecord", "shard.tfrecord", read_tfrecords, tfrecord_sample, seal_tfrecords},
    {"tar", "shard.tar", read_tar, tar_sample, seal_tar},
    {"idx", "images-idx", read_idx_array, idx_sample, gzip},
    {"cifar10", "batch.bin", read_cifar_images<10>, cifar_sample<10>, unchanged},
    {"cifar100", "train.bin", read_cifar_images<100>, cifar_sample<100>, unchanged},
    {"cifar_pickle", "batch", read_cifar_images<10, CifarEdition::kPython>, cifar_pickle_sample, unchanged},
    {"json_array", "rows.json", read_records, json_array_sample, unchanged},
    {"csv", "rows.csv", read_records, csv_sample, unchanged},
    {"manifest", "manifest.json", read_manifest_items, manifest_sample, seal_manifest},
    {"image", "photo", read_image, image_sample, seal_png},
    {"config", "config.json", read_model_config, model_config_sample, unchanged},
    {"preprocessor", "preprocessor_config.json", read_preprocessor, preprocessor_sample, unchanged},
    {"tokenizer", "tokenizer.json", read_tokenizer, tokenizer_sample, unchanged},
    {"sentencepiece", "tokenizer.model", read_tokenizer, sentencepiece_sample, unchanged},
    {"tokens", "shard.bin", read_tokens, tokens_sample, unchanged},
    {"chat_template", "chat_template.jinja", read_chat_template, chat_template_sample, unchanged},
});

}  // namespace

std::span<const Reader> all_readers() { return kReaders; }

const Reader& reader_named(std::string_view name) {
  const auto* reader = std::ranges::find(kReaders, name, &Reader::name);
  if (reader == kReaders.end()) refuse("there is no reader \"{}\"; see scripts/fuzz --help", name);
  return *reader;
}

Outcome read_bytes(const Reader& reader, std::string_view bytes) {
  constexpr std::size_t kLongestRefusal = 2000;
  static const Temporary folder(fs::temp_directory_path() / "readers");
  fs::create_directory(folder.path());
  const Path path = folder.path() / reader.file_name;
  put_file(path, bytes);
  try {
    return {.items = reader.read(path)};
  } catch (const Error& error) {
    const std::string message = error.what();
    require(error.status() == ExitStatus::kRefused, "this is a refusal: " + message);
    require(message.find(path.string()) != std::string::npos, "this names the file: " + message);
    require(message.size() <= kLongestRefusal, "this is brief: " + message.substr(0, kLongestRefusal));
    return {.refusal = message};
  }
}

}  // namespace lockstep::test
