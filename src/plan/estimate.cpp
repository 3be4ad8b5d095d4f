#include "lockstep/plan/estimate.h"

#include "lockstep/core/error.h"
#include "lockstep/formats/file.h"
#include "lockstep/keys/document.h"

namespace lockstep {

Calibration read_calibration(const Path& path) {
  const File file = File::open(path);
  const std::string remedy = "use the calibration.json that gpu-check writes";
  if (file.size() > kMebibyte) refuse("{} is too large for a calibration; {}", path.string(), remedy);
  const Json document = at_place(path.string(), [&] { return parse_document(file.read_text(0, file.size())); });
  if (!document.contains("factors") || !document["factors"].is_object())
    refuse("{} has no \"factors\"; {}", path.string(), remedy);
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
