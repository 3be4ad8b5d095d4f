#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/backend/cuda/module.h"

namespace lockstep {
class Cluster;
}

/// The program's side of the CUDA module, which works even where no NVIDIA library is installed.
namespace lockstep::cuda {

/// The reason, if any, not to load the module: there is no card, or the user has hidden them all.
/// `root` is where /dev and /sys are.
std::optional<std::string> reason_to_skip(const std::filesystem::path& root = "/");

/// Where the module is, or would be.
std::filesystem::path module_path();

/// Loads the module on the first call. If that fails, the survey's obstacle says why.
const Survey& survey();

/// Collective, once no rank's survey has an obstacle. Each rank takes a card by its rank on the host.
std::unique_ptr<Backend> make_backend(const Options& options, const Cluster& cluster);

/// Another backend on this rank's card, which knows of no other rank and writes no log.
std::unique_ptr<Backend> make_lone_backend(const Options& options, const Cluster& cluster);

/// The folder in the user's cache that has a file of CardNotes for each kind of card.
std::filesystem::path notes_folder();

/// The notes on this rank's card.
CardNotes& card_notes(const Cluster& cluster);

}  // namespace lockstep::cuda
