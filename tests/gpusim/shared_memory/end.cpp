#include "gpusim/shared_memory/bounds.h"

thread_local std::byte gpusim::shared_memory_end;
