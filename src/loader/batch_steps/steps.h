#pragma once

#include "base/random.h"
#include "headrace/batch_transforms.h"
#include "loader/batch.h"

// The work of each batch transform. A field that is missing or of the wrong kind throws kUsage.
namespace headrace {

Column& column_named(Batch& batch, const std::string& name, std::string_view transform);

std::string_view name_of(const Mixing& mixing);
void mix_batch(const Mixing& mixing, Batch& batch, Random& random, BufferPool& pool);

void pad_batch(const PadToLongest& padding, Batch& batch, BufferPool& pool);

}  // namespace headrace
