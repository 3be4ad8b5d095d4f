#pragma once

#include "e2e/program.h"

namespace lockstep::test {

/// c.json trains a tiny GPT for 20 steps, in a moment.
class SmallRun : public Program {
 protected:
  SmallRun() {
    scratch.write("c.json", R"({
      "model": {"type": "gpt", "layers": 1, "heads": 2, "width": 32, "context": 16},
      "data": {"type": "fake", "samples": 1024, "eval_samples": 32, "vocabulary": 50},
      "train": {"steps": 20, "batch_size": 8, "log_every": 1}
    })");
  }

  static Words job(const Words& settings = {}, const std::string& folder = "run") {
    return Words{"train", "c.json", "--output", folder, "--threads", "1"} + set(settings);
  }
  static Words endless(const Words& settings = {}) {
    return Words{program()} + job(Words{"train.steps=1e9"} + settings);
  }

  /// The setting that trains on this text, repeated.
  std::string text(const std::string& file = "text.txt", const std::string& words = "the quick brown fox ") const {
    std::string content;
    while (content.size() < 4000) content += words;
    scratch.write(file, content);
    return R"(data={"type": "text", "tokenizer": "bytes", "train": ")" + file + "\"}";
  }

  /// The steps that have checkpoints.
  std::vector<int> saved(const std::string& folder = "run") const {
    std::vector<int> steps;
    for (const std::string& name : names_in(scratch / folder / "checkpoints")) {
      if (name.starts_with("step-")) steps.push_back(std::stoi(name.substr(5)));
    }
    return steps;
  }

  /// The weights and the optimizer's state, hashed so that a failure prints little.
  std::size_t state(const std::string& folder) const {
    const Path newest = newest_checkpoint(folder);
    return std::hash<std::string>{}(read_file(newest / "model.safetensors") +
                                    read_file(newest / "optimizer.safetensors"));
  }

  void expect_last_step_saved(const std::string& folder = "run") const {
    ASSERT_FALSE(saved(folder).empty());
    EXPECT_EQ(saved(folder).back(), metrics(folder).back()["step"]);
  }

  static Words in_shell(const std::string& script) { return {"bash", "-c", script, "bash"}; }
};

}  // namespace lockstep::test
