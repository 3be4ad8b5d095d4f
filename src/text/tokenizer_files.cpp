#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"
#include "lockstep/text/text_file.h"
#include "lockstep/text/tokenizer.h"
#include "text/description.h"

namespace lockstep {
namespace {

constexpr int64_t kMaxTokenizerFileBytes = 64 * kMebibyte;

/// A SentencePiece model starts with the byte '\n' and a length, and so with no brace and no byte-order mark.
bool looks_like_json(std::string_view content) {
  const auto marks = {"\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"};
  const std::size_t first = content.find_first_not_of(" \t\r\n");
  return (first != std::string_view::npos && content[first] == '{') ||
         std::ranges::any_of(marks, [&](const char* mark) { return content.starts_with(mark); });
}

void add_if_present(TokenizerFiles& files, const std::string& name, const std::filesystem::path& path) {
  std::error_code unreadable;
  // A dangling link counts as present, so that it is reported.
  if (!files.contains(name) && std::filesystem::exists(std::filesystem::symlink_status(path, unreadable)))
    files[name] = read_small_file(path, kMaxTokenizerFileBytes);
}

/// Moves all chat templates into the settings, in transformers' list form, because a checkpoint has no subfolders.
void add_named_templates(TokenizerFiles& files, const std::filesystem::path& folder) {
  std::map<std::string, std::string> templates;
  std::error_code none;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, none)) {
    if (file.extension() == ".jinja") templates[file.stem()] = read_small_file(file, kMaxTokenizerFileBytes);
  }
  if (templates.empty()) return;
  if (auto usual = files.extract(text::kChatTemplateFile)) templates["default"] = std::move(usual.mapped());
  text::Json settings = text::parse_json_file(files, text::kSettingsFile);
  text::Json& list = settings["chat_template"] = text::Json::array();
  for (const auto& [name, content] : templates)
    list.push_back({{"name", valid_utf8(name)}, {"template", valid_utf8(content)}});
  files[text::kSettingsFile] = settings.dump(2) + "\n";
}

void add_settings(TokenizerFiles& files, const std::filesystem::path& folder) {
  for (const char* name : {text::kSettingsFile, text::kSpecialTokensFile, text::kChatTemplateFile})
    add_if_present(files, name, folder / name);
  if (!files.contains(text::kDescriptionFile))
    add_if_present(files, text::kAddedTokensFile, folder / text::kAddedTokensFile);
  add_named_templates(files, folder / "additional_chat_templates");
}

}  // namespace

TokenizerFiles read_tokenizer_files(const std::filesystem::path& path) {
  TokenizerFiles files;
  if (std::error_code unreadable; std::filesystem::is_directory(path, unreadable)) {
    add_if_present(files, text::kDescriptionFile, path / text::kDescriptionFile);
    for (const char* name : {kPiecesFile, "spiece.model"}) add_if_present(files, kPiecesFile, path / name);
    if (!files.empty()) add_settings(files, path);
    if (files.empty() && is_present(path / "merges.txt")) {
      refuse(
          "{} has only the older vocab.json and merges.txt; load and save the tokenizer with transformers, which "
          "writes {}",
          path.string(), text::kDescriptionFile);
    }
    return files;
  }
  std::string content = read_small_file(path, kMaxTokenizerFileBytes);
  const char* name = path.extension() == ".json" || looks_like_json(content) ? text::kDescriptionFile : kPiecesFile;
  files[name] = std::move(content);
  // Read the settings only beside a file of the standard name. Otherwise they may belong to another tokenizer.
  if (path.filename() == name) add_settings(files, path.parent_path());
  return files;
}

}  // namespace lockstep
