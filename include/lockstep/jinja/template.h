#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <ctime>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// The subset of Jinja that chat templates use, as transformers renders it. See docs/chat-templates.md.
namespace lockstep::jinja {

using Json = nlohmann::ordered_json;

/// What a template's own raise_exception() throws: the conversation is at fault, not the template. what() is the
/// template's message.
class Rejection : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Rendered {
  std::string text;
  /// The byte ranges [begin, end) of the {% generation %} blocks, in order.
  std::vector<std::pair<std::size_t, std::size_t>> generated;
};

struct Tree;

class Template {
 public:
  /// `name` is for messages, such as a file's path. Refuses bad syntax, and a statement that the subset lacks.
  Template(std::string_view source, std::string name);

  /// `variables` is an object, and `now` is what strftime_now() prints. Any number of threads may render at once.
  /// Refuses what Jinja fails on, a filter, test or method that the subset lacks, and work beyond the limits.
  Rendered render(const Json& variables, const std::tm& now) const;

  /// Whether the template has a {% generation %} block.
  bool marks_generation() const;
  /// Whether the template mentions strftime_now.
  bool reads_clock() const;

 private:
  std::string name_;
  std::shared_ptr<const Tree> tree_;
};

}  // namespace lockstep::jinja
