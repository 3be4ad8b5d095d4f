#include "lockstep/checkpoint/checkpoint.h"

#include <algorithm>

#include "lockstep/core/error.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

/// Each byte of a tensor is the number of the piece that it is in, plus 1.
CheckpointContents contents(int64_t weight_bytes = 5) {
  return {{{"weight", {DType::kU8, {weight_bytes}}}},
          {{"moment", {DType::kU8, {3}}}},
          [](const std::string& /*name*/, int64_t offset, std::span<std::byte> piece) {
            std::ranges::fill(piece, static_cast<std::byte>(offset / kPieceBytes + 1));
          }};
}

Manifest at_step(int64_t step) { return {step, 8 * step, 4, 2, R"({"a":1})", {{"a \"card\": x[1,2]", 3}}}; }

TEST(Checkpoint, ReadsBackWhatWasSavedInPieces) {
  const ScratchFolder scratch;
  CheckpointDraft(scratch.path(), at_step(500)).write(contents(kPieceBytes + 1));
  const Checkpoint checkpoint(scratch / "step-00000500");
  EXPECT_THAT(names_in(checkpoint.folder()),
              ElementsAre("manifest.json", "model.safetensors", "optimizer.safetensors"));
  EXPECT_EQ(checkpoint.manifest().data_position, 4000);
  EXPECT_EQ(checkpoint.manifest().config, R"({"a":1})");
  EXPECT_EQ(checkpoint.manifest().engines, at_step(500).engines);
  std::vector<std::byte> seam(2);
  checkpoint.model().read("weight", kPieceBytes - 1, seam);
  EXPECT_THAT(seam, ElementsAre(std::byte{1}, std::byte{2}));
}

TEST(Checkpoint, IsNotVisibleUntilWholeAndAFailedSaveLeavesNothing) {
  const ScratchFolder scratch;
  CheckpointDraft(scratch.path(), at_step(1)).write(contents());
  CheckpointContents failing = contents();
  failing.read = [&](const std::string& name, int64_t /*offset*/, std::span<std::byte> /*piece*/) {
    EXPECT_EQ(list_checkpoints(scratch.path()).size(), 1);
    if (name == "moment") fail("the device is gone");
  };
  EXPECT_THROW(CheckpointDraft(scratch.path(), at_step(2)).write(failing), Error);
  EXPECT_THAT(names_in(scratch.path()), ElementsAre("step-00000001"));
  EXPECT_EQ(Checkpoint(scratch / "step-00000001").manifest().step, 1);
}

TEST(Checkpoint, KeepsTheNewestByNumberAndNothingElseIsTouched) {
  const ScratchFolder scratch;
  for (const int64_t step : {100000000, 5, 99999999}) CheckpointDraft(scratch.path(), at_step(step)).write(contents());
  scratch.write("step-00000001.backup/file", "a user's copy");
  keep_newest_checkpoints(scratch.path(), 1);
  EXPECT_THAT(names_in(scratch.path()), ElementsAre("step-00000001.backup", "step-100000000"));
}

TEST(Checkpoint, RefusesAnyFlippedBitOrEmptiedFileByName) {
  const ScratchFolder scratch;
  CheckpointDraft(scratch.path(), at_step(1)).write(contents());
  const Path folder = scratch / "step-00000001";
  for (const std::string& name : names_in(folder)) {
    const std::string whole = read_file(folder / name);
    for (std::size_t at = 0; at <= whole.size(); ++at) {
      std::string damaged = at < whole.size() ? whole : "";
      if (at < whole.size()) damaged[at] ^= 1;
      write_file(folder / name, damaged);
      EXPECT_THAT(refusal_of([&] { Checkpoint{folder}; }), HasSubstr(name)) << "byte " << at;
    }
    write_file(folder / name, whole);
  }
}

TEST(Checkpoint, RefusesANewerFormat) {
  const ScratchFolder scratch;
  scratch.write("manifest.json", R"({"format_version": 2})");
  EXPECT_THAT(refusal_of([&] { Checkpoint{scratch.path()}; }), HasSubstr("format version is 2"));
}

}  // namespace
}  // namespace lockstep::test
