#pragma once

namespace verbena {

/// The processors that this process can keep busy: the lesser of its affinity and its CPU quota.
unsigned usable_processors();

}  // namespace verbena
