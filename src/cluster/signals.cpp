#include "lockstep/cluster/signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

namespace lockstep {
namespace {

constexpr std::array kStopSignals{SIGUSR1, SIGTERM, SIGHUP, SIGINT};

std::atomic<bool> signalled = false;

void mask_stop_signals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : kStopSignals) sigaddset(&signals, number);
  pthread_sigmask(how, &signals, nullptr);
}

}  // namespace

void block_stop_signals() { mask_stop_signals(SIG_BLOCK); }

// A signal handler's frame is written below the stack pointer of the thread that takes the signal, and oneDNN's kernels
// point the stack pointer into the heap. So a dedicated thread takes all stop signals.
void catch_stop_signals() {
  block_stop_signals();
  for (const int number : kStopSignals) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // Started by nohup.
    action = {};
    action.sa_handler = [](int /*number*/) { signalled = true; };
    action.sa_flags = static_cast<int>(SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0));
    sigaction(number, &action, nullptr);
  }
  std::thread([] {
    mask_stop_signals(SIG_UNBLOCK);
    while (true) pause();
  }).detach();
}

bool stop_was_signalled() { return signalled; }

void restore_signals() {
  std::signal(SIGPIPE, SIG_DFL);
  mask_stop_signals(SIG_UNBLOCK);
}

}  // namespace lockstep
