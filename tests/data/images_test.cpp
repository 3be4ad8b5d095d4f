#include "support/images.h"

#include <set>

#include "data/load.h"
#include "lockstep/data/batch_stream.h"
#include "lockstep/data/views.h"
#include "readers/writers.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

using LabelledImage = std::pair<std::int32_t, std::vector<std::byte>>;

std::vector<LabelledImage> samples_of(const Dataset& dataset, const SampleLayout& layout) {
  std::vector<LabelledImage> samples;
  for (int64_t index = 0; index < dataset.size(); ++index) {
    const SampleBuffer sample = read_sample(dataset, layout, index);
    samples.emplace_back(sample.all<std::int32_t>(field::kLabels)[0], values_in<std::byte>(sample, field::kImage));
  }
  return samples;
}

std::vector<std::int32_t> labels_of(const Dataset& dataset, const SampleLayout& layout) {
  std::vector<std::int32_t> labels;
  for (const LabelledImage& sample : samples_of(dataset, layout)) labels.push_back(sample.first);
  return labels;
}

class ImageData : public testing::Test {
 protected:
  /// `keys` are those of `data`, with paths in the scratch folder written as @/NAME.
  Data load(std::string keys, const std::vector<Setting>& settings = {}) const {
    for (std::size_t at = 0; (at = keys.find('@')) != std::string::npos;) keys.replace(at, 1, scratch.path());
    const std::string config = R"({"model": {"type": "resnet"}, "train": {"steps": 1}, "data": {)" + keys + "}}";
    return load_data(Config::parse(config, "test.json", settings));
  }

  std::string refusal(const std::string& keys, const std::vector<Setting>& settings = {}) const {
    return refusal_of([&] { load(keys, settings); });
  }

  const std::string folder = R"("type": "image_folder", "train": "@/set", "image_size": 8)";
  const std::string tar = R"("type": "tar", "train": "@/*.tar", "image_size": 8)";
  const std::string tfrecord = R"("type": "tfrecord", "train": "@/*.tfrecord", "image_size": 8)";
  const std::vector<Setting> all_train{{"data.eval_fraction", 0}};
  ScratchFolder scratch;
};

TEST_F(ImageData, FoldersAndBothKindsOfShardGiveTheSameSamples) {
  const std::vector<Picture> all = pictures(4);
  const std::vector<Picture> first(all.begin(), all.begin() + 5);
  const std::vector<Picture> second(all.begin() + 5, all.end());
  write_image_folder(scratch, "set", all);
  Members shuffled = webdataset_members(first);
  std::swap(shuffled[1], shuffled[6]);
  shuffled[3].second = "\xEF\xBB\xBF" + shuffled[3].second + "\r\n";
  shuffled.insert(shuffled.end(), {{"ant/._000.png", "litter"}, {"ant/000.json", "{}"}});
  scratch.write("0.tar", tar_bytes(shuffled));
  scratch.write("1.tar", tar_bytes(webdataset_members(second)));
  scratch.write("0.tfrecord", tfrecord_bytes(first));
  scratch.write("1.tfrecord", tfrecord_bytes(second));

  const Data expected = load(folder, all_train);
  EXPECT_THAT(labels_of(*expected.train, expected.layout), ElementsAre(0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2));
  for (const std::string& keys : {tar, tfrecord}) {
    const Data data = load(keys, all_train);
    EXPECT_EQ(samples_of(*data.train, data.layout), samples_of(*expected.train, expected.layout)) << keys;
    EXPECT_EQ(data.classes, 3);
  }
  EXPECT_THAT(load(tfrecord).images.class_names, ElementsAre("ant", "bee", "cat"));
}

TEST_F(ImageData, FoldersNamedByNumbersAreThoseNumbers) {
  const auto labels = [&](const std::vector<std::string>& folders, const std::vector<Setting>& more = {}) {
    fs::remove_all(scratch / "set");
    for (const std::string& name : folders) scratch.write("set/" + name + "/a.png", png_bytes(9, 9, 0));
    std::vector<Setting> settings = all_train;
    settings.insert(settings.end(), more.begin(), more.end());
    const Data data = load(folder, settings);
    return labels_of(*data.train, data.layout);
  };
  // The samples are in the order of the names' bytes.
  EXPECT_THAT(labels({"0", "10", "2"}), ElementsAre(0, 10, 2));
  EXPECT_THAT(labels({"2019", "999"}), ElementsAre(1, 0));
  EXPECT_THAT(labels({"0", "2"}, {{"model.class_names", Json::parse(R"(["ant", "bee", "cat"])")}}), ElementsAre(0, 2));
  EXPECT_THAT(labels({"10", "2"}, {{"model.class_names", Json::parse(R"(["0", "10", "2"])")}}), ElementsAre(1, 2));
  // macOS saves an accent in a folder's name as a character of its own.
  EXPECT_THAT(labels({"E\u0301lan", "ant"}, {{"model.class_names", Json::array({"ant", "\u00e9lan"})}}),
              ElementsAre(1, 0));
  EXPECT_THAT(refusal_of([&] { labels({"01", "1"}); }), HasSubstr("the same number"));

  std::vector<std::string> imagenet(1000, "a word");
  imagenet.front() = "tench, Tinca tinca";
  imagenet.back() = "toilet tissue";
  EXPECT_THAT(labels({"n01443537", "n02123045"}, {{"model.class_names", imagenet}}), ElementsAre(1, 281));
  EXPECT_THAT(refusal_of([&] {
                labels({"boat", "kitten"}, {{"model.class_names", Json::parse(R"(["cat", "ship"])")}});
              }),
              HasSubstr("model.class_names"));
}

TEST_F(ImageData, JoinedArchivesAreReadToTheEndAndOnlyKeyClsIsALabel) {
  const std::string png = png_bytes(9, 9, 0);
  scratch.write("0.tar", tar_bytes({{"a.png", png}, {"a.cls", "3"}, {"a.coarse.cls", "animal"}}) +
                             std::string(300 * 1024, '\0') + tar_bytes({{"b.v2.png", png}, {"b.v2.cls", "1"}}));
  const Data data = load(tar, all_train);
  EXPECT_THAT(labels_of(*data.train, data.layout), ElementsAre(3, 1));
}

TEST_F(ImageData, TfdsRecordsCountFromZeroEvenIfNoneHasIt) {
  scratch.write("0.tfrecord", tfrecord_bytes(pictures(1), /*first_label=*/1, /*label_key=*/"label"));
  const Data data = load(tfrecord, all_train);
  EXPECT_THAT(labels_of(*data.train, data.layout), ElementsAre(1, 2, 3));
}

TEST_F(ImageData, RecordsThatCountFromZeroKeepTheirLabels) {
  scratch.write("0.tfrecord", tfrecord_bytes(pictures(1), /*first_label=*/0));
  const Data data = load(tfrecord, all_train);
  EXPECT_THAT(labels_of(*data.train, data.layout), ElementsAre(0, 1, 2));
  EXPECT_THAT(refusal(tfrecord, {{"data.first_label", 1}}), HasSubstr("data.first_label"));
}

TEST_F(ImageData, RecordsWithTheModelsClassesInAnotherOrderAreRefused) {
  scratch.write("0.tfrecord", tfrecord_bytes(pictures(1)));
  EXPECT_THAT(refusal(tfrecord, {{"model.class_names", Json::parse(R"(["ant", "cat", "bee"])")}}),
              HasSubstr(R"(another order, with "bee" for its "cat")"));
}

TEST_F(ImageData, ARangeNamesEveryShardAndASampleWithNoImageIsCounted) {
  scratch.write("s-09.tar", tar_bytes(webdataset_members(pictures(1))));
  Members members = webdataset_members(pictures(2));
  members.insert(members.end(), {{"lone.cls", "1"}, {"lone.npy", "x"}});
  scratch.write("s-10.tar", tar_bytes(members));
  testing::internal::CaptureStderr();
  EXPECT_EQ(load(R"("type": "tar", "train": "@/s-{09..10}.tar")", all_train).train->size(), 9);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), AllOf(HasSubstr("left out 1 sample"), HasSubstr("lone")));
  EXPECT_THAT(refusal(R"("type": "tar", "train": "@/s-{09..11}.tar")"), HasSubstr("s-11.tar; check the range"));
}

TEST_F(ImageData, LitterShiftsNoLabelAndNamesDecideNothingButWhatIsRead) {
  const std::string png = png_bytes(9, 9, 0);
  for (const char* name :
       {"ant/a.PNG", "ant/deep/er/b.JPEG", "bee/a.jpg", ".ipynb_checkpoints/a.png", "__MACOSX/ant/a.png", "ant/._a.png",
        "ant/.cache/a.png", "ant/Thumbs.db", "ant/c.HEIC", "ant/d.heic", "loose.png"}) {
    scratch.write(std::string("set/") + name, png);
  }
  testing::internal::CaptureStderr();
  const Data data = load(folder, all_train);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), AllOf(HasSubstr("2 .heic images"), HasSubstr("c.HEIC"),
                                                            HasSubstr("mogrify"), HasSubstr("outside any class")));
  EXPECT_THAT(data.images.class_names, ElementsAre("ant", "bee"));
  EXPECT_THAT(labels_of(*data.train, data.layout), ElementsAre(0, 0, 1));
}

TEST_F(ImageData, AnEvaluationFolderKeepsTheLabelsByName) {
  write_image_folder(scratch, "set", pictures(1));
  scratch.write("test/cat/a.png", png_bytes(9, 9, 0));
  const std::string keys = folder + R"(, "eval": "@/test")";
  const Data data = load(keys);
  EXPECT_THAT(labels_of(*data.eval_sets.at(0).samples, data.layout), ElementsAre(2));
  const Data named = load(keys, {{"model.class_names", Json::parse(R"(["cat", "dog", "bee", "ant"])")}});
  EXPECT_THAT(labels_of(*named.train, named.layout), ElementsAre(3, 2, 0));
  const Data recased = load(keys, {{"model.class_names", Json::parse(R"(["Cat", "BEE", "Ant"])")}});
  EXPECT_THAT(labels_of(*recased.train, recased.layout), ElementsAre(2, 1, 0));
  scratch.write("test/dog/a.png", png_bytes(9, 9, 0));
  EXPECT_THAT(refusal(keys), HasSubstr(R"(has the class "dog")"));
}

TEST_F(ImageData, AShareOfEachClassIsHeldOutAndStaysSoAsImagesAreAdded) {
  std::set<LabelledImage> held_before;
  for (const int per_class : {20, 21}) {
    write_image_folder(scratch, "set", pictures(per_class));
    const Data data = load(folder, {{"data.eval_fraction", 0.2}, {"train.seed", per_class}});
    EXPECT_THAT(labels_of(*data.eval_sets.at(0).samples, data.layout), ElementsAre(0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2));
    const std::vector<LabelledImage> held = samples_of(*data.eval_sets.at(0).samples, data.layout);
    const std::vector<LabelledImage> trained = samples_of(*data.train, data.layout);
    EXPECT_EQ(held.size() + trained.size(), 3 * per_class);
    for (const LabelledImage& sample : held) EXPECT_THAT(trained, Not(testing::Contains(sample)));
    held_before.insert(held.begin(), held.end());
  }
  EXPECT_LE(held_before.size(), 12 + 3);
}

TEST_F(ImageData, TheCachedIndexIsUsedUntilTheFilesOrItChange) {
  write_image_folder(scratch, "set", pictures(2));
  const auto load_and_log = [&](int64_t expected_size) {
    testing::internal::CaptureStderr();
    const Data data = load(folder + R"(, "index_cache": "@/cache")", all_train);
    std::string log = testing::internal::GetCapturedStderr();
    EXPECT_EQ(data.train->size(), expected_size);
    EXPECT_EQ(data.digest, load(folder).digest);
    return log;
  };
  EXPECT_THAT(load_and_log(6), HasSubstr("indexed in"));
  EXPECT_THAT(load_and_log(6), HasSubstr("from the cached index"));
  scratch.write("set/bee/new.png", png_bytes(9, 9, 0));
  fs::last_write_time(scratch / "set/bee", fs::file_time_type::clock::now() + std::chrono::seconds(1));
  EXPECT_THAT(load_and_log(7), HasSubstr("out of date"));
  const Path cached = scratch / "cache" / names_in(scratch / "cache").at(0);
  write_file(cached, read_file(cached).replace(5, 1, "?"));
  EXPECT_THAT(load_and_log(7), HasSubstr("damaged"));
  EXPECT_THAT(load_and_log(7), HasSubstr("from the cached index"));
  fs::remove(cached);
  fs::create_directory(cached);
  EXPECT_THAT(load_and_log(7), HasSubstr("cannot read"));
}

TEST_F(ImageData, AFolderWithADamagedFileKeepsItsDigestWhenItIsMoved) {
  write_image_folder(scratch, "set", pictures(2));
  fs::create_symlink("gone.png", scratch / "set/bee/link.png");
  const Data before = load(folder);
  ASSERT_EQ(before.damaged.size(), 1);
  fs::rename(scratch / "set", scratch / "moved");
  EXPECT_EQ(load(folder, {{"data.train", scratch / "moved"}}).digest, before.digest);
}

TEST_F(ImageData, ADamagedImageLeavesTheOtherRowsAsTheyWere) {
  write_image_folder(scratch, "set", pictures(2));
  const auto one_epoch = [&](int threads) {
    const Data data = load(folder, all_train);
    return Batch(BatchStream(*data.train, data.layout, {6, 6}, 0, 7, threads).next());
  };
  const Batch whole = one_epoch(1);
  fs::resize_file(scratch / "set/bee/000.png", 100);
  const Batch batch = one_epoch(3);
  EXPECT_THAT(batch.damaged, ElementsAre(AllOf(HasSubstr("bee/000.png"), HasSubstr("cut short"))));
  ASSERT_EQ(batch.real_rows, 5);
  EXPECT_EQ(values_in<std::int32_t>(batch.samples, field::kLabels)[5], kNoLabel);
  constexpr int kBytes = 8 * 8 * 3;
  for (int row = 0; row < 5; ++row) {
    const int64_t before = batch.positions[row];
    EXPECT_EQ(values_in<std::int32_t>(batch.samples, field::kLabels)[row],
              values_in<std::int32_t>(whole.samples, field::kLabels)[before]);
    EXPECT_TRUE(std::ranges::equal(batch.samples.all<std::byte>(field::kImage).subspan(row * kBytes, kBytes),
                                   whole.samples.all<std::byte>(field::kImage).subspan(before * kBytes, kBytes)));
  }
}

TEST_F(ImageData, WrongLayoutsAreRefusedWithTheirRemedy) {
  scratch.write("set/a.png", png_bytes(9, 9, 0));
  EXPECT_THAT(refusal(folder), AllOf(HasSubstr("data.train"), HasSubstr("sort-imagenet")));
  scratch.write("set/ant/a.png", png_bytes(9, 9, 0));
  EXPECT_THAT(refusal(folder), HasSubstr("the one class"));
  fs::create_directory_symlink("unmounted", scratch / "set/bee");
  EXPECT_THAT(refusal(folder), HasSubstr("set/bee is a broken link"));
  fs::remove(scratch / "set/bee");
  fs::create_directory_symlink("..", scratch / "set/ant/loop");
  EXPECT_THAT(refusal(folder), HasSubstr("remove the link"));
  EXPECT_THAT(refusal(R"("type": "tar", "train": "@/set")"), HasSubstr("is a folder"));

  scratch.write("0.tar", tar_bytes({{"a.png", "x"}}));
  EXPECT_THAT(refusal(tar), HasSubstr("add a.cls"));
  scratch.write("0.tar", tar_bytes({{"a.png", "x"}, {"a.cls", "cat"}}));
  EXPECT_THAT(refusal(tar), HasSubstr("0.tar: a.cls must hold a class's number"));
  scratch.write("packed.gz", tar_bytes(webdataset_members(pictures(1))));
  for (const std::string type : {"tar", "tfrecord"}) {
    EXPECT_THAT(refusal(R"("train": "@/packed.gz", "type": ")" + type + '"'),
                AllOf(HasSubstr("packed.gz"), HasSubstr("unpack it")));
  }
}

TEST_F(ImageData, ARecordWithAWrongChecksumIsNamedAndLeftOut) {
  std::string records = tfrecord_bytes(pictures(2));
  records[100] ^= 1;
  scratch.write("0.tfrecord", records);
  const Data data = load(tfrecord, all_train);
  EXPECT_EQ(data.train->size(), 5);
  EXPECT_THAT(data.damaged, ElementsAre(HasSubstr("0.tfrecord: the record at byte 0: its checksum is wrong")));
}

/// Red counts the columns, green the rows, and blue is the label.
std::string cifar_record(const std::string& labels) {
  std::string record = labels;
  for (int at = 0; at < 2048; ++at) record += static_cast<char>(at < 1024 ? at % 32 : at / 32 - 32);
  return record.append(1024, labels.back());
}

TEST_F(ImageData, BothCifarsComeOutChannelsLastWithTheirNames) {
  scratch.write("ten/cifar-10-batches-bin/data_batch_1.bin", cifar_record("\7") + cifar_record("\1"));
  scratch.write("ten/cifar-10-batches-bin/test_batch.bin", cifar_record("\3"));
  scratch.write("ten/cifar-10-batches-bin/batches.meta.txt",
                "\xEF\xBB\xBFz\r\nb\r\nc\r\nd\r\ne\r\nf\r\ng\r\nh\r\ni\r\nj\r\n\r\n");
  const Data ten = load(R"("type": "cifar", "path": "@/ten")");
  EXPECT_THAT(labels_of(*ten.train, ten.layout), ElementsAre(7, 1));
  EXPECT_EQ(ten.images.class_names.at(0), "z");
  const std::vector<std::byte> pixels = samples_of(*ten.eval_sets.at(0).samples, ten.layout)[0].second;
  EXPECT_THAT(std::vector(&pixels[3 * (32 * 5 + 9)], &pixels[3 * (32 * 5 + 10)]),
              ElementsAre(std::byte{9}, std::byte{5}, std::byte{3}));

  scratch.write("hundred/train.bin", cifar_record("\2\x63"));
  const Data hundred = load(R"("type": "cifar", "path": "@/hundred")");
  EXPECT_THAT(labels_of(*hundred.train, hundred.layout), ElementsAre(99));
  EXPECT_EQ(hundred.classes, 100);
  EXPECT_THAT(refusal(R"("type": "cifar", "path": "@")"), HasSubstr("none of CIFAR's files"));
}

TEST_F(ImageData, CifarIsReadInEitherEditionPackedOrNotAndNoPickleRunsCode) {
  const std::string record = cifar_record("\7");
  const std::string pickle = cifar_pickle("\7", record.substr(1));
  scratch.write("plain/data_batch_1.bin", record);
  scratch.write("python/cifar-10-batches-py/data_batch_1", pickle);
  scratch.write("packed/cifar-10-python.tar.gz", tar_bytes({{"x/readme.html", "?"}, {"x/data_batch_1", pickle}}));
  scratch.write("binary.tar.gz", tar_bytes({{"x/data_batch_1.bin", record}}));
  const auto keys = [](const std::string& path) { return R"("type": "cifar", "path": "@/)" + path + '"'; };
  for (const char* path : {"python", "packed", "binary.tar.gz"})
    EXPECT_EQ(load(keys(path)).digest, load(keys("plain")).digest) << path;

  scratch.write("bad/data_batch_1",
                "\x80\x02"
                "cos\nmkdir\nU\x03ran\x85R.");
  EXPECT_THAT(refusal(keys("bad")), HasSubstr("data_batch_1: it is a pickle that would run os.mkdir"));
  const std::string archive = read_file(scratch / "binary.tar.gz");
  write_file(scratch / "cut.tar.gz", archive.substr(0, archive.size() - 3));
  EXPECT_THAT(refusal(keys("cut.tar.gz")), HasSubstr("cut short"));
}

TEST_F(ImageData, TorchvisionsMnistFolderHasItsFilesInRaw) {
  write_idx_data(scratch, "MNIST/raw", 9, 5);
  EXPECT_EQ(load(R"("type": "idx", "path": "@/MNIST")").digest, load(R"("type": "idx", "path": "@/MNIST/raw")").digest);
}

TEST_F(ImageData, IdenticalImagesFallOnOneSideOfTheSplit) {
  std::vector<Picture> all = pictures(10);
  for (const Picture& picture : pictures(10)) all.push_back({picture.name + "-copy", picture.label, picture.bytes});
  for (const Picture& picture : pictures(10)) all.push_back({"cat/also-" + picture.name, 2, picture.bytes});
  write_image_folder(scratch, "set", all);
  scratch.write("0.tar", tar_bytes(webdataset_members(all)));
  scratch.write("0.tfrecord", tfrecord_bytes(all));
  for (const std::string& keys : {folder, tar, tfrecord}) {
    const Data data = load(keys, {{"data.eval_fraction", 0.3}});
    std::set<std::vector<std::byte>> trained;
    for (const LabelledImage& sample : samples_of(*data.train, data.layout)) trained.insert(sample.second);
    EXPECT_GT(data.eval_sets.at(0).samples->size(), 15);
    for (const LabelledImage& sample : samples_of(*data.eval_sets.at(0).samples, data.layout))
      EXPECT_FALSE(trained.contains(sample.second)) << keys;
    EXPECT_EQ(describe_split_change({}, data.split), "now keeps 60 images with an identical one");
  }
}

TEST_F(ImageData, TheEvaluationsFilesAreLeftOutOfTrainingAndCopiesAreCounted) {
  const std::vector<Picture> all = pictures(4);
  write_image_folder(scratch, "set", all);
  write_image_folder(scratch, "set/val",
                     {{"ant/x", 0, all[1].bytes}, {"ant/y", 0, png_bytes(9, 9, 99)}, {"bee/z", 1, all[0].bytes}});
  const Data nested = load(folder + R"(, "eval": "@/set/val")");
  EXPECT_THAT(nested.images.class_names, ElementsAre("ant", "bee", "cat"));
  EXPECT_EQ(nested.train->size(), 12);
  EXPECT_THAT(nested.leak, HasSubstr("2 of the 3 images"));

  scratch.write("0.tar", tar_bytes(webdataset_members({all.begin(), all.begin() + 3})));
  scratch.write("1.tar", tar_bytes(webdataset_members({all.begin() + 3, all.end()})));
  const Data shards = load(tar + R"(, "eval": "@/0.tar")");
  EXPECT_THAT(labels_of(*shards.train, shards.layout), ElementsAre(0, 1, 1, 1, 1, 2, 2, 2, 2));
  EXPECT_EQ(shards.leak, "");
  EXPECT_THAT(load(tar + R"(, "eval": "@/*.tar")").leak, HasSubstr("12 of the 12 images"));
}

TEST_F(ImageData, SixteenBitsAreScaledByTheBitsInUseAndFlatImagesGetAWarning) {
  // One grey pixel after another, at 100, 400 and 4000 of 65535.
  for (const char* name : {"a/1.png", "a/2.png", "b/1.png"})
    scratch.write(std::string("set/") + name, deep_png_bytes({100, 400, 4000}));
  const auto levels = [&](const std::string& more) {
    const Data data =
        load(R"("type": "image_folder", "train": "@/set", "image_size": [1, 3], "eval_fraction": 0)" + more,
             {{"model.channels", 1}});
    return samples_of(*data.train, data.layout)[0].second;
  };
  testing::internal::CaptureStderr();
  EXPECT_THAT(levels(""), ElementsAre(std::byte{6}, std::byte{25}, std::byte{249}));
  EXPECT_THAT(levels(R"(, "white_level": 510)"), ElementsAre(std::byte{50}, std::byte{200}, std::byte{255}));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), Not(HasSubstr("flat")));
  testing::internal::CaptureStderr();
  levels(R"(, "white_level": 50)");
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("3 of the 3 images that were looked at are one flat colour"));
}

TEST_F(ImageData, SmallImagesKeepTheirSizeForAResNetOfThreeStages) {
  for (const int seed : {0, 1, 2, 3})
    scratch.write(fmt::format("set/{}/{}.png", seed % 2, seed), png_bytes(32, 32, seed));
  const std::string keys = R"("type": "image_folder", "train": "@/set")";
  EXPECT_EQ(load(keys, {{"model.depth", 20}}).layout.type_of(field::kImage).shape, Shape({32, 32, 3}));
  EXPECT_EQ(load(keys, {{"model.depth", 18}}).layout.type_of(field::kImage).shape, Shape({224, 224, 3}));
}

// The quick path that only shifts and mirrors, against the resampler that is checked against Pillow.
TEST_F(ImageData, ImagesInMemoryAreAugmentedAsFilesAre) {
  scratch.write("train.bin", cifar_record("\2\x63"));
  const Data data = load(R"("type": "cifar", "path": "@", "padding": 40)");
  const std::vector<std::byte> plain = samples_of(*data.train, data.layout)[0].second;
  const ImagePipeline pipeline{{.size = {32, 32}}, {.pad_crop = true, .flip = true, .padding = 40}};
  for (int position = 0; position < 40; ++position) {
    const SampleRng rng{random_stream(0, "test"), position};
    SampleBuffer actual(data.layout, 1);
    data.train->read_augmented(0, rng, actual.row(0));
    std::vector<std::byte> expected(plain.size());
    image::render_pixels(plain, {32, 32}, random_view({32, 32}, pipeline, rng), expected);
    EXPECT_EQ(values_in<std::byte>(actual, field::kImage), expected) << position;
  }
}

TEST_F(ImageData, GreyImagesAreEnlargedForAModelOfColourOnes) {
  write_idx_data(scratch, "idx", 4, 2);
  const std::string keys = R"("type": "idx", "path": "@/idx", "image_size": 12)";
  const Data grey = load(keys);
  const Data colour = load(keys, {{"model.channels", 3}});
  ASSERT_EQ(colour.layout.type_of(field::kImage).shape, (Shape{12, 12, 3}));
  const std::vector<std::byte> expected = samples_of(*grey.train, grey.layout)[1].second;
  const std::vector<std::byte> actual = samples_of(*colour.train, colour.layout)[1].second;
  for (std::size_t at = 0; at < actual.size(); ++at) ASSERT_EQ(actual[at], expected[at / 3]) << at;
  EXPECT_NE(expected.front(), expected.back());
}

}  // namespace
}  // namespace lockstep::test
