// Images whose labels are in a table, or in a shard's .json.

#include "data/load.h"
#include "lockstep/formats/base64.h"
#include "support/images.h"

namespace lockstep::test {
namespace {

class ImageTables : public testing::Test {
 protected:
  using Labels = std::vector<std::vector<std::int32_t>>;

  ImageTables() {
    for (const int seed : {0, 1, 2}) scratch.write(fmt::format("t/pics/{}.png", seed), png_bytes(9, 9, seed));
  }

  static Data load(const Path& file, Json more = Json::object()) {
    more.update({{"type", file.extension() == ".tar" ? "tar" : "image_table"},
                 {"train", file},
                 {"eval_fraction", 0},
                 {"image_size", 8}});
    return load_data(Config::from_json({{"model", {{"type", "resnet"}}}, {"data", more}, {"train", {{"steps", 1}}}}));
  }
  Data load_table(const std::string& name, const std::string& content, const Json& more = Json::object()) const {
    return load(scratch.write("t/" + name, content), more);
  }
  std::string refusal(const std::string& csv, const Json& more = Json::object()) const {
    return refusal_of([&] { load_table("t.csv", csv, more); });
  }

  static Labels labels_in(const Data& data) {
    Labels labels(data.train->size());
    for (int64_t index = 0; index < data.train->size(); ++index) labels[index] = data.train->labels(index);
    return labels;
  }
  static std::vector<std::byte> pixels_of(const Data& data, int64_t index) {
    return values_in<std::byte>(read_sample(*data.train, data.eval_layout(), index), field::kImage);
  }

  ScratchFolder scratch;
};

TEST_F(ImageTables, EveryFormGivesTheSameImagesAndLabels) {
  const Data plain = load_table("a.csv", "image,label\npics/0.png,dog\npics/1.png,cat\npics/2.png,dog\n");
  EXPECT_THAT(plain.images.class_names, ElementsAre("cat", "dog"));
  EXPECT_EQ(labels_in(plain), (Labels{{1}, {0}, {1}}));
  std::string embedded;
  Members shard;
  for (const int seed : {0, 1, 2}) {
    const char* label = seed == 1 ? "cat" : "dog";
    embedded +=
        Json{{"img", {{"bytes", to_base64(png_bytes(9, 9, seed))}, {"path", nullptr}}}, {"labels", {label}}}.dump() +
        "\n";
    shard.insert(shard.end(), {{fmt::format("{}.png", seed), png_bytes(9, 9, seed)},
                               {fmt::format("{}.json", seed), Json{{"label", label}}.dump()}});
  }
  const std::string from_excel =
      "\xEF\xBB\xBF"
      "File_Name;Class\r\npics\\0.png; dog\r\n" +
      (scratch / "t/pics/1.png").string() + ";cat\r\n./pics/2.png;dog\r\n;\r\n";
  for (const Data& other :
       {load_table("b.csv", from_excel), load_table("c.jsonl.gz", embedded),
        load_table("c.jsonl", embedded, {{"index_cache", scratch / "cache"}}), load_table("d.tar", tar_bytes(shard))}) {
    EXPECT_EQ(other.images.class_names, plain.images.class_names);
    EXPECT_EQ(labels_in(other), labels_in(plain));
    EXPECT_FALSE(other.images.is_multi_label);
    for (const int64_t index : {0, 1, 2}) EXPECT_EQ(pixels_of(other, index), pixels_of(plain, index));
  }
}

TEST_F(ImageTables, SeveralLabelsMayBeAListOrJoinedOrColumns) {
  for (const Data& data :
       {load_table("a.jsonl", R"({"image": "pics/0.png", "label": ["a", "b"]}
{"image": "pics/1.png", "label": ["b"]}
{"image": "pics/2.png", "label": []})"),
        load_table("b.csv", "image,label\npics/0.png,\"['a', 'b']\"\npics/1.png,['b']\npics/2.png,[]\n"),
        load_table("c.csv", "image,label\npics/0.png,a | b\npics/1.png,b\npics/2.png,\n", {{"label_separator", "|"}}),
        load_table("d.csv", "image,b,a\npics/0.png,1.0,TRUE\npics/1.png,1,0\npics/2.png,-1,\n",
                   {{"label", {"a", "b"}}})}) {
    EXPECT_TRUE(data.images.is_multi_label);
    EXPECT_THAT(data.images.class_names, ElementsAre("a", "b"));
    EXPECT_EQ(labels_in(data), (Labels{{0, 1}, {1}, {}}));
  }
}

TEST_F(ImageTables, NumbersAreTheirOwnClassesAndABlankLabelIsLeftOut) {
  const Data data = load_table("a.csv", "image,label\npics/0.png,10.0\npics/1.png,\npics/2.png,2\n");
  EXPECT_EQ(labels_in(data), (Labels{{10}, {2}}));
}

TEST_F(ImageTables, WhatIsUnclearIsRefusedWithItsPlace) {
  EXPECT_THAT(refusal("image,label\npics/0.png,a\npics/7,b\n"),
              AllOf(HasSubstr("3 of"), HasSubstr("pics/7"), HasSubstr("extension")));
  EXPECT_THAT(refusal("id,label\npics/0.png,a\n"), AllOf(HasSubstr(R"(only "id", "label")"), HasSubstr("data.image")));
  EXPECT_THAT(refusal("image,kind\npics/0.png,a\n"), HasSubstr("data.label"));
  EXPECT_THAT(refusal("image,label\npics/0.png,a\npics/1.png,b\npics/2.png,a b\n"),
              HasSubstr(R"(data.label_separator to " ")"));
  EXPECT_THAT(refusal("image,label\npics/0.png,a;c\npics/1.png,b;c\n"), HasSubstr(R"(data.label_separator to ";")"));
  EXPECT_THAT(refusal("image,label\npics/0.png,-1\npics/1.png,1\n"), HasSubstr("a label is -1"));
  EXPECT_THAT(refusal("image,label\npics/0.png,Cat\npics/1.png,cat\n"), HasSubstr("only in case"));
  EXPECT_THAT(refusal("image,label\npics/0.png,caf\u00e9\npics/1.png,cafe\u0301\n"), HasSubstr("is encoded"));
  EXPECT_THAT(refusal("image,label\npics/0.png,a\npics/0.png,b\n"), HasSubstr("another label"));
  EXPECT_THAT(refusal("image,label\npics/0.png,\"[0, 1, 0]\"\n"), HasSubstr("twice"));
  EXPECT_THAT(refusal("image,label\npics/0.png,a\npics/1.png,a\n"), HasSubstr("fewer than two labels"));
  EXPECT_THAT(refusal("image,a,b\npics/0.png,1,0.5\n", {{"label", {"a", "b"}}}), HasSubstr("must be 0 or 1"));
}

}  // namespace
}  // namespace lockstep::test
