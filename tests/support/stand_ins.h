#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep::test {

/// KEY=VALUE settings that replace the data and the pretrained model that a shipped config expects its user to bring.
inline std::vector<std::string> stand_ins(const std::string& config) {
  const std::string fake = R"(data={"type": "fake"})";
  const std::string photos = R"(data={"type": "fake", "image_size": 224})";
  if (config == "cifar10") return {fake};
  // Debian's example data, which only root can install.
  if (config.starts_with("fashion_mnist") && !std::filesystem::exists("/usr/share/datasets/fashion-mnist"))
    return {fake};
  const bool reads_jargon = config.starts_with("text_") || config == "llama_small" || config == "reformer_small";
  if (reads_jargon && !std::filesystem::exists("/usr/share/doc/jargon-text/jargon.txt.gz")) return {fake};
  if (config == "resnet50_imagenet" || config == "resnet50_a2" || config == "deit_small") return {photos};
  if (config == "resnet50_v2") return {R"(data={"type": "fake", "image_size": 176})"};
  if (config == "finetune_resnet") return {photos, R"(model={"type": "resnet", "depth": 18})"};
  if (config == "finetune_vit") return {photos, R"(model={"type": "vit", "layers": 1, "heads": 12, "width": 768})"};
  const std::string tokens = R"(data={"type": "fake", "vocabulary": 50257})";
  if (config == "l2p_cifar100" || config == "l2p_fashion") {
    return {photos, R"(model={"type": "vit", "layers": 1, "heads": 12, "width": 768, "prompts": {}})"};
  }
  if (config == "reformer_enwik8") return {fake, "train.batch_size=1"};
  if (config == "translate_de_en" || config == "wmt_base") {
    return {R"(data={"type": "fake", "vocabulary": 4000})", "model.context=16", "train.bleu=false",
            "checkpoint.best=null"};
  }
  if (config == "gpt2_fineweb" || config == "gpt2_speedrun") return {tokens};
  if (config == "finetune_text") return {tokens, R"(model={"type": "gpt", "heads": 12, "width": 768, "context": 256})"};
  if (config == "finetune_chat") {
    return {tokens, R"(model={"type": "llama", "layers": 1, "heads": 9, "kv_heads": 3, "width": 576, "lora": {}})"};
  }
  return {};
}

}  // namespace lockstep::test
