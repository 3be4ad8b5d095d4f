#pragma once

#include <functional>

#include "lockstep/data/decoding_memory.h"
#include "lockstep/data/views.h"

/// What all sources of real images share.
namespace lockstep {

/// A subclass finds a sample, and asks `choose_view` what to make of an image of its size.
class ImageDataset : public Dataset {
 public:
  /// Nothing in the pipeline is left unstated.
  explicit ImageDataset(ImagePipeline pipeline) : pipeline_(std::move(pipeline)) {}

  void read(int64_t index, const Sample& sample) const final;
  void read_augmented(int64_t index, const SampleRng& rng, const Sample& sample) const final;

 protected:
  using ChooseView = std::function<image::View(image::Size)>;

  virtual void render(int64_t index, const ChooseView& choose_view, std::span<std::byte> input) const = 0;

  /// Refuses what image::render() refuses.
  static void render_file(std::string_view file, DecodingMemory& memory, const ChooseView& choose_view,
                          std::span<std::byte> input);

 private:
  ImagePipeline pipeline_;
};

/// Decides what the config has left open, and records it in `data`, with the layout. `usual` is [H, W, C].
ImagePipeline complete_pipeline(ImagePipeline pipeline, const Shape& usual, double usual_crop_fraction, Data& data);

/// If many of a sample of them are one flat colour.
void warn_of_flat_images(const Dataset& images, const SampleLayout& layout, int64_t most_looks);

/// Refuses any count of channels but those of grey and RGB.
void require_grey_or_rgb(int64_t channels);

}  // namespace lockstep
