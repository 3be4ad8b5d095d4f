#pragma once

#include <string>
#include <vector>

/// The JSON Schema, the reference page and the commented examples. All are generated from the calls that read the keys.
namespace lockstep {

/// A JSON Schema, for editors.
std::string config_schema();

/// Every key, as a page of Markdown.
std::string config_reference();

/// The names of the shipped example configs.
std::vector<std::string> example_names();

/// A shipped config with a comment on each key, and a pointer to the file that holds config_schema().
std::string commented_example(const std::string& name, const std::string& schema_file);

}  // namespace lockstep
