// Adafactor (Shazeer and Stern 2018), which keeps a second moment for each row and each column of a matrix.

#include "lockstep/ops/update.h"
#include "lockstep/optim/update_rule.h"

namespace lockstep::rules::adafactor {
namespace {

class Adafactor final : public UpdateRule {
 public:
  Adafactor(Keys& keys, const RuleContext& context)
      : UpdateRule(keys, {0.03 / context.defaults.rate_divisor, "0.03, of each tensor's own size"}) {}

  std::vector<std::string> slots() const override { return {}; }
  bool is_elementwise() const override { return false; }
  bool counts_steps() const override { return true; }

  void apply(const ParameterUpdate& update) const override {
    const auto moments = [&](const char* name, int64_t count) {
      return update.scope.state(
          {.name = (update.scope / name).path(), .kind = StateKind::kOptimizer, .type = f32({count})});
    };
    const Shape& shape = update.parameter.logical_shape;
    const int64_t rows = shape.rank() > 1 ? shape[0] : 1;
    const Value of_rows = moments("row_moments", rows);
    const Value of_columns = moments("column_moments", shape.elements() / rows);
    update.emit_on_whole(ops::Adafactor{update.weight_decay}, update.counters, of_rows, of_columns, update.start());
  }
};

}  // namespace

RuleType type() { return RuleType::of<Adafactor>("adafactor", /*saves_memory=*/true); }

}  // namespace lockstep::rules::adafactor
