#include "data/source_keys.h"

#include <algorithm>

#include "lockstep/core/error.h"

namespace lockstep {

SampleCounts read_sample_counts(Keys& keys, int64_t usual_train) {
  constexpr int64_t kMaxSamples = int64_t{1} << 48;
  return {keys.integer({"samples", "The number of made-up training samples, which counts as an epoch"}, usual_train,
                       {.max = kMaxSamples}),
          keys.integer({"eval_samples", "The number of made-up samples that are evaluated. 0: no evaluation"}, 256,
                       {.min = 0, .max = kMaxSamples})};
}

Key vocabulary_key() {
  return {"vocabulary",
          "All token ids are below it. For `parallel_text`: the most pieces of a tokenizer that is trained",
          "the tokenizer's or the model's; else 256 for `fake`; 8,000 for `parallel_text`"};
}

double read_eval_fraction(Keys& keys, double fallback) {
  const Key key("eval_fraction", "Without `eval`: the share of the training data that is held out. 0: no evaluation",
                "0.1 of each class; the last 0.05 of each source of text; 0.05 of the pairs or conversations; 0.1 of "
                "labeled texts; 0 for `tokens`");
  keys.refuse_both("eval", "eval_fraction");
  if (keys.has("eval")) return keys.optional_real(key, kFraction).value_or(0);
  keys.null_is_zero("eval_fraction");
  return keys.real(key, fallback, kFraction);
}

Path read_folder(Keys& keys, const std::string& content) {
  keys.require("path", "the folder with " + content);
  return keys
      .path(Key("path", "A folder with [the data set's files](images.md#layouts), or CIFAR's archive").locating_data())
      .value_or("");
}

std::string read_text_field(Keys& keys) {
  return keys.text(Key("field",
                       "The key or column of the text in [a file of records](data.md#files-of-records). With any other "
                       "than `text`, every file must hold records; with `\"\"`, none does")
                       .describing_files(),
                   "text");
}

Key classes_key() { return {"classes", "The number of classes of made-up images or texts", "the model's, or 10"}; }

TokenizerChoice read_tokenizer(Keys& keys, bool bytes_by_default) {
  const Key key = Key("tokenizer", "[How text becomes tokens](language-models.md#tokenizers)",
                      "the pretrained model's; else `bytes`, and for `parallel_text` one that is trained")
                      .locating_data();
  if (keys.is_word(key, "bytes", bytes_by_default)) return {.bytes = true};
  return {.path = keys.path(key)};
}

}  // namespace lockstep
