#include "lockstep/plan/estimate.h"

#include <regex>

#include "lockstep/core/error.h"
#include "lockstep/formats/file.h"
#include "lockstep/keys/document.h"

namespace lockstep {
namespace {

/// The first word with a digit: "A100" in both "NVIDIA A100-SXM4-80GB" and "cuda (A100 80GB, sm_80)".
std::string model_in(const std::string& card) {
  std::smatch word;
  std::regex_search(card, word, std::regex("[A-Z]*[0-9]+[A-Z]*"));
  return word.empty() ? "" : word.str();
}

}  // namespace

Calibration read_calibration(const Path& path, const Target& target) {
  const File file = File::open(path);
  const std::string remedy = "use the calibration.json that gpu-check writes";
  if (file.size() > kMebibyte) refuse("{} is too large for a calibration; {}", path.string(), remedy);
  const Json document = at_place(path.string(), [&] { return parse_document(file.read_text(0, file.size())); });
  if (!document.contains("factors") || !document["factors"].is_object())
    refuse("{} has no \"factors\"; {}", path.string(), remedy);
  if (document.contains("card") && model_in(quote(document["card"])) != model_in(target.description())) {
    refuse("{} was measured on {}, but the plan is for {}; name that card in --gpu, or leave out --calibration",
           path.string(), quote(document["card"]), target.description());
  }
  Calibration calibration;
  for (const auto& factor : document["factors"].items()) {
    if (!factor.value().is_number() || factor.value() <= 0)
      refuse("{}: the factor of {:.64} must be a positive number, got {}", path.string(), factor.key(),
             quote(factor.value()));
    calibration[factor.key()] = factor.value();
  }
  return calibration;
}

Record estimates_by_op(const Work& work) {
  Record record;
  for (const auto& [op, seconds] : work.seconds_by_op) record.add(op, seconds);
  return record;
}

std::optional<double> estimate_seconds(const Work& work, const Calibration& calibration) {
  if (work.seconds_by_op.empty()) return {};
  double total = 0;
  for (const auto& [op, seconds] : work.seconds_by_op)
    total += seconds * (calibration.contains(op) ? calibration.at(op) : 1);
  return total;
}

}  // namespace lockstep
