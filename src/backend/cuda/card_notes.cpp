#include "lockstep/backend/cuda/card_notes.h"

#include <fstream>

namespace lockstep::cuda {

std::set<std::string> CardNotes::read() const {
  std::set<std::string> notes = added_;
  std::ifstream lines(file_);
  for (std::string note; std::getline(lines, note);) notes.insert(note);
  return notes;
}

bool CardNotes::add(const std::string& note) {
  added_.insert(note);
  std::error_code shows_in_the_write;
  std::filesystem::create_directories(file_.parent_path(), shows_in_the_write);
  return static_cast<bool>(std::ofstream(file_, std::ios::app) << note + "\n" << std::flush);
}

}  // namespace lockstep::cuda
