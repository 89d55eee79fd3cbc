/* dynafs --unmount --force --all. */
#pragma once

/* Locks each mount of this user, or for root each of the machine. Returns an exit code, having printed any
 * complaint. */
int dfs_force_all(void);
