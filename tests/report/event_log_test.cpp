#include "lockstep/report/event_log.h"

#include "support/files.h"

namespace lockstep::test {
namespace {

TEST(EventLog, ANamedSetHasTagsOfItsOwn) {
  const ScratchFolder scratch;
  EventLog events(scratch / "events", 0);
  events.append({{"step", int64_t{0}}, {"split", "eval"}, {"set", "web"}, {"loss", 4.0}});
  events.append({{"step", int64_t{0}}, {"split", "eval"}, {"accuracy", 0.5}});
  EXPECT_THAT(read_file(scratch / "events" / names_in(scratch / "events").front()),
              AllOf(HasSubstr("eval/web/loss"), HasSubstr("eval/accuracy"), Not(HasSubstr("eval/loss"))));
}

}  // namespace
}  // namespace lockstep::test
