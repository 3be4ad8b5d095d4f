#pragma once

#include <functional>

#include "lockstep/data/decoding_memory.h"
#include "lockstep/data/views.h"

/// What all sources of real images share.
namespace lockstep {

/// The base class of image data sets. A subclass finds a sample, and calls `choose_view` with the image's size.
class ImageDataset : public Dataset {
 public:
  /// Every option of the pipeline must be set.
  explicit ImageDataset(ImagePipeline pipeline)
      : pipeline_(std::move(pipeline)), evaluated_(pipeline_.preprocessing.for_evaluation()) {}

  void read(int64_t index, const Sample& sample) const final;
  void read_augmented(int64_t index, const SampleRng& rng, const Sample& sample) const final;

 protected:
  using ChooseView = std::function<image::View(image::Size)>;

  virtual void render(int64_t index, const ChooseView& choose_view, std::span<std::byte> input) const = 0;

  /// Decodes an image file into a model's input. Refuses what image::render() refuses.
  static void render_file(std::string_view file, DecodingMemory& memory, const ChooseView& choose_view,
                          std::span<std::byte> input);

 private:
  void put_label(int64_t index, const Sample& sample) const;

  ImagePipeline pipeline_;
  Preprocessing evaluated_;
};

/// Fills in the pipeline's unset options, and records them and the layout in `data`. `usual` is the default [H, W, C].
ImagePipeline complete_pipeline(ImagePipeline pipeline, const Shape& usual, double usual_crop_fraction, Data& data);

/// Samples up to `most_looks` images, and warns if many are a single flat colour.
void warn_of_flat_images(const Dataset& images, const SampleLayout& eval_layout, int64_t most_looks);

/// Refuses any count of channels but those of grey and RGB.
void require_grey_or_rgb(int64_t channels);

}  // namespace lockstep
