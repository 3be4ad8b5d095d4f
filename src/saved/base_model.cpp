#include "lockstep/saved/base_model.h"

#include "lockstep/saved/saved_model.h"

namespace lockstep {
namespace {

constexpr const char* kRemedy = "put it back, or name its new place with --set model.pretrained=FOLDER";

std::uint32_t checksum_of(std::span<const float> values) {
  Digest digest;
  digest.add(std::as_bytes(values));
  return digest.crc32;
}

}  // namespace

BaseModel::BaseModel(const Checkpoint& checkpoint, const std::optional<Path>& moved_to) {
  try {
    const auto description = nlohmann::json::parse(checkpoint.attachments().at(kFile));
    folder_ = moved_to.value_or(description.at("folder").get<std::string>());
    description.at("crc32").get_to(checksums_);
  } catch (const std::exception&) {
    refuse("{} has adapters, but no {} that describes their base", checkpoint.folder().string(), kFile);
  }
}

void BaseModel::note(const std::string& tensor, std::span<const float> values) {
  checksums_[tensor] = checksum_of(values);
}

std::string BaseModel::description() const {
  const Path folder = std::filesystem::absolute(model_ ? model_->folder() : folder_);
  return nlohmann::json{{"folder", folder.string()}, {"crc32", checksums_}}.dump(2) + "\n";
}

const SavedModel& BaseModel::open(const StateTable& states) const {
  if (model_) return *model_;
  if (!is_present(folder_)) refuse("the base of the adapters, {}, is gone; {}", folder_.string(), kRemedy);
  // A base may have adapters and a base of its own.
  constexpr int kLongestChain = 16;
  static thread_local int chain = 0;
  const std::shared_ptr<int> counted(&++chain, [](int* count) { --*count; });
  if (chain > kLongestChain) refuse("the adapters' bases form a loop at {}; {}", folder_.string(), kRemedy);
  at_place("the base of the adapters", [&] {
    auto model = std::make_shared<const SavedModel>(folder_);
    model->check(states, SavedModel::Head::kMayDiffer);
    model_ = std::move(model);
  });
  return *model_;
}

std::vector<float> BaseModel::read(const State& tensor) const {
  std::vector<float> values = model_->read(tensor);
  const auto noted = checksums_.find(tensor.name);
  if (noted == checksums_.end() || noted->second != checksum_of(values)) {
    refuse("{} is not the base that the adapters were trained on, as its {} differs; {}", folder_.string(), tensor.name,
           kRemedy);
  }
  return values;
}

}  // namespace lockstep
