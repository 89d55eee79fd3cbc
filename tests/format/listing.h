/* All that a user can see of an open volume, as text. tests/reader/listing.py prints the same of a folder. */
#pragma once

#include "tests/core/rig.h"

/* A line for each name, parents first and siblings sorted. The caller frees it. */
char *listing_of(struct rig *rig);
