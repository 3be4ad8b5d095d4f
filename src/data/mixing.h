#pragma once

#include "lockstep/data/dataset.h"

/// What a classifier's loss is to aim at, and the mixing of two images by mixup or cutmix.
namespace lockstep {

/// Fills those fields of a sample that follow from its labels, as far as its layout has them.
void fill_targets(const Dataset& dataset, int64_t index, const Sample& sample);

/// The place in the batch of the sample with which the one at `place` is mixed, or `place` if it has no partner.
/// Partners are mutual, and lie close together, so that a micro-batch seldom needs an image from outside itself.
int64_t partner_of(int64_t place, int64_t batch_size, const Mixing& mixing);

/// Mixes each of two samples into the other, by the same share.
void mix_pair(const Sample& first, const Sample& second, const SampleRng& rng);

}  // namespace lockstep
