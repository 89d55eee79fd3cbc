/* Who may use what is made in a volume's folder.
 *
 * A new file or folder takes the group and the permissions of the folder that it is in, whatever the umask.
 * But it is never opened to a class of users that cannot read the header, since many a private volume lies
 * in a folder that all may list. */
#pragma once

#include <sys/types.h>

/* Finds the permission bits that new files may have at most. A volume without a header yet may be shared with
 * a group, and with nobody else. */
int dfs_sharing_limit(mode_t *limit, int top);

/* `fd` has just been made in `parent`, open to its owner alone. Some filesystems have no owners or no modes,
 * so a refusal is no error. */
int dfs_sharing_apply(int fd, int parent, mode_t limit);
