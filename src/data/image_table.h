#pragma once

#include <nlohmann/json.hpp>

#include "data/image_files.h"
#include "lockstep/formats/file.h"

/// Tables with a row for each image, which either names its file or holds its bytes.
namespace lockstep {

/// The offset of an image that is a file of its own.
constexpr int64_t kNotEmbedded = -1;

/// Whether a record has a column of images under one of the usual names.
bool has_image_column(const nlohmann::ordered_json& record);

/// A file with the table's embedded images, one after another, since no table can be read at random. It is kept in the
/// config's index_cache if there is one, and is otherwise an unlinked temporary file.
File unpack_images(const Path& table, const ImageFilesConfig& config);

}  // namespace lockstep
