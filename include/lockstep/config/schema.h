#pragma once

#include <string>
#include <vector>

/// What can be told of configs in general. It is learned by watching the parser read a config of every type.
namespace lockstep {

/// A JSON Schema, for editors.
std::string config_schema();

/// Every key, as a page of Markdown.
std::string config_reference();

/// Of the shipped configs.
std::vector<std::string> example_names();

/// A shipped config with a comment on each key, and a pointer to the file that holds config_schema().
std::string commented_example(const std::string& name, const std::string& schema_file);

}  // namespace lockstep
