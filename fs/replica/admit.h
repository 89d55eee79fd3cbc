/* Whether a copy may go ahead: every refusal is here. */
#pragma once

#include "fs/replica/job.h"

/* Keeps other copies out of the destination, and fills in what the job knows of it. A refusal changes
 * nothing. An empty folder gets its `volume-ID`, by which the next copy knows that it may go on there. */
int dfs_copy_admit(struct dfs_copy_job *job);
