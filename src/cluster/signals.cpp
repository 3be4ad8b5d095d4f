#include "lockstep/cluster/signals.h"

#include <atomic>
#include <csignal>

namespace lockstep {
namespace {

std::atomic<bool> signalled = false;

}  // namespace

void catch_stop_signals() {
  for (const int number : {SIGUSR1, SIGTERM, SIGHUP, SIGINT}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // Started by nohup.
    action = {};
    action.sa_handler = [](int /*number*/) { signalled = true; };
    action.sa_flags = static_cast<int>(SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0));
    sigaction(number, &action, nullptr);
  }
}

bool stop_was_signalled() { return signalled; }

}  // namespace lockstep
