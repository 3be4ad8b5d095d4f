#include "lockstep/report/progress.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

constexpr int64_t kBarWidth = 10;
constexpr double kSecondsBetweenDraws = 0.1;

std::string find_terminal(bool launched) {
  const char* kind = std::getenv("TERM");
  if (kind != nullptr && std::string_view(kind) == "dumb") return "";
  std::error_code ignored;
  if (std::filesystem::is_regular_file("/proc/self/fd/2", ignored)) return "";
  const std::string path =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", launched ? getppid() : getpid()), ignored).string();
  return path.starts_with("/dev/pts/") || path.starts_with("/dev/tty") ? path : "";
}

bool wants_colour() {
  const char* refusal = std::getenv("NO_COLOR");
  return refusal == nullptr || *refusal == '\0';
}

std::size_t columns_of(const std::string& terminal) {
  winsize size{};
  const int descriptor = open(terminal.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC);
  if (descriptor >= 0) {
    ioctl(descriptor, TIOCGWINSZ, &size);
    close(descriptor);
  }
  return size.ws_col > 0 ? size.ws_col : 80;
}

/// Shortens a line to `width` by dropping its last fields, which two spaces set apart.
std::string whole_fields(const std::string& line, std::size_t width) {
  if (line.size() <= width) return line;
  const std::size_t gap = line.rfind("  ", width);
  return line.substr(0, gap != std::string::npos ? gap : std::min<std::size_t>(width, kBarWidth + 2));
}

}  // namespace

Progress::Progress(int64_t steps_done, int64_t total_steps, bool launched)
    : first_step_(steps_done), total_steps_(total_steps), step_(steps_done), terminal_(find_terminal(launched)) {}

void Progress::advance(int64_t step, double epochs) {
  step_ = step;
  epochs_ = epochs;
  if (step == first_step_ + 1 || step == total_steps_ || since_drawn_.seconds() >= kSecondsBetweenDraws) draw();
}

void Progress::report(const Record& figures) {
  figures_ = figures.text();
  if (terminal_.empty()) {
    log::info("step {}/{}  {}  epoch {:.2f}  {}", step_, total_steps_, figures_, epochs_, time_left());
  }
  draw();
}

void Progress::announce(const std::string& fields) const {
  std::string line = fmt::format("step {}/{}  {}", step_, total_steps_, fields);
  const std::size_t width = terminal_.empty() ? line.size() : columns_of(terminal_) - 1;
  for (std::size_t gap = 0; line.size() > width && (gap = line.rfind("  ", width)) > 0 && gap < line.size();) {
    log::info_line(line.substr(0, gap));
    line.erase(0, gap);
  }
  log::info_line(line);
}

std::string Progress::time_left() const {
  const auto done = static_cast<double>(std::max<int64_t>(1, step_ - first_step_));
  return format_duration(since_start_.seconds() / done *
                         static_cast<double>(std::max<int64_t>(0, total_steps_ - step_))) +
         " left";
}

void Progress::draw() {
  if (terminal_.empty()) return;
  const int64_t filled = std::min(kBarWidth, step_ * kBarWidth / total_steps_);
  std::string bar = fmt::format("[{:-<{}}] {}/{}  epoch {:.2f}  {}  {}", std::string(filled, '#'), kBarWidth, step_,
                                total_steps_, epochs_, time_left(), figures_);
  bar = whole_fields(bar, columns_of(terminal_) - 1);
  if (wants_colour()) bar = "\x1b[32m" + bar.insert(std::min(bar.size(), bar.find("  ")), "\x1b[0m");
  log::passing_line(bar);  // A whole line, since a launcher may hold back part of one.
  since_drawn_.restart();
}

}  // namespace lockstep
