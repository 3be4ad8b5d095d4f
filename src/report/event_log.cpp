#include "lockstep/report/event_log.h"

#include <event.pb.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "lockstep/formats/tfrecord.h"
#include "report/metrics_lines.h"

namespace lockstep {
namespace {

/// TensorBoard reads files in the order of their names. These count the launches, as hosts' clocks may disagree.
std::filesystem::path next_event_file(const std::filesystem::path& folder) {
  constexpr std::string_view kStart = "events.out.tfevents.";
  create_directories(folder);
  int64_t last = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kStart)) last = std::max<int64_t>(last, std::atoll(name.substr(kStart.size(), 10).c_str()));
  }
  return folder / fmt::format("{}{:010}.lockstep", kStart, last + 1);
}

messages::Event event_at(int64_t step) {
  messages::Event event;
  event.set_wall_time(std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  event.set_step(step);
  return event;
}

}  // namespace

EventLog::EventLog(const std::filesystem::path& folder, int64_t last_step)
    : file_(File::create(next_event_file(folder))) {
  messages::Event version = event_at(0);
  version.set_file_version("brain.Event:2");
  // The first launch needs one too, because TensorBoard takes the first that it meets for no restart.
  messages::Event start = event_at(last_step + 1);
  start.mutable_session_log()->set_status(messages::Event::SessionLog::START);
  file_.write(tfrecord_of(version.SerializeAsString()) + tfrecord_of(start.SerializeAsString()));
}

void EventLog::append(const Record& record) {
  messages::Event event = event_at(static_cast<int64_t>(record.number("step")));
  const std::string prefix = series_of(nlohmann::json::parse(record.json())) + "/";
  for (const auto& [key, number] : record.numbers()) {
    if (key == "step") continue;
    auto* scalar = event.mutable_summary()->add_value();
    scalar->set_tag(prefix + key);
    scalar->set_simple_value(static_cast<float>(number));
  }
  file_.write(tfrecord_of(event.SerializeAsString()));
}

}  // namespace lockstep
