#pragma once

#include <string>
#include <vector>

#include "lockstep/data/source.h"
#include "lockstep/keys/keys.h"

/// The keys that several sources of data have, each declared once.
namespace lockstep {

/// The sizes of a synthetic data set.
struct SampleCounts {
  int64_t train = 0;
  int64_t eval = 0;
};
SampleCounts read_sample_counts(Keys& keys, int64_t usual_train);

Key vocabulary_key();

/// Returns 0 if `eval` is given.
double read_eval_fraction(Keys& keys, double fallback);
/// Reads the required key `path`. `content` is what the folder must hold.
Path read_folder(Keys& keys, const std::string& content);
std::string read_text_field(Keys& keys);
Key classes_key();
TokenizerChoice read_tokenizer(Keys& keys, bool bytes_by_default);

}  // namespace lockstep
