/* Going into the background in two steps. The fork comes first, since threads, memory locks and CUDA do not
 * survive one. The child keeps the terminal for its prompt and its errors until the mount answers. */
#pragma once

/* Returns -1 in the child. In the parent, returns the exit code once the child is ready or has ended. */
int dfs_background_fork(void);

/* In the child, once the key has been read: closes the descriptors that it inherited beyond the standard
 * three. */
void dfs_background_close_inherited(void);

/* In the child: leaves the terminal, logs to syslog from now on, and lets the parent exit 0. */
void dfs_background_ready(void);
