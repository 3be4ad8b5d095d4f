#pragma once

#include <CLI/CLI.hpp>

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/options.h"

/// Declares the options that several commands have.
namespace lockstep::cli {

CLI::Validator from_one_to(int64_t most = std::numeric_limits<int64_t>::max());
/// CLI11's own ranges let a NaN pass.
CLI::Validator number_within(double least, double most);
CLI::Validator one_of(std::vector<std::string> names);

/// Adds an optional text option that may be empty. Newer versions of CLI11 would treat an empty value, as from an unset
/// shell variable, as a missing option.
CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& value,
                      const std::string& description);

void add_config(CLI::App& command, std::string& config);
void add_model(CLI::App& command, std::string& model);
void add_settings(CLI::App& command, std::vector<std::string>& assignments);
void add_tokenizer(CLI::App& command, std::optional<std::string>& tokenizer);
CLI::Option* add_ranks(CLI::App& command, std::optional<int>& ranks, const std::string& description);

void add_options(CLI::App& command, ComputeOptions& options);
void add_options(CLI::App& command, GeneratingOptions& options);
void add_options(CLI::App& command, LaunchOptions& options);
void add_options(CLI::App& command, ProfileOptions& options);

}  // namespace lockstep::cli
