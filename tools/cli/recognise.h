/* Telling what a path is, without a key, a lock or a change. */
#pragma once

#include <stdbool.h>

#include "fs/base/identity.h"

/* Is it the folder of a volume, even of one whose header is lost or of a newer format? */
bool dfs_is_volume_folder(const char *path);

/* Is a dynafs volume mounted on exactly that folder? */
bool dfs_is_mount_point(const char *path);

/* Is it either of those, a URL, or the folder of a bucket's cache? */
bool dfs_names_volume(const char *path);

/* Is it surely none of them? A folder that this user may not look into may be one. */
bool dfs_is_no_volume(const char *path);

/* The id that the header in that folder claims. Returns false if there is no usable header. */
bool dfs_folder_volume_id(uint8_t id[static DFS_VOLUME_ID_LEN], const char *path);

/* Returns 1 if the folder holds anything, 0 if it is empty, or an error, as for a path that is no folder. */
int dfs_folder_has_entries(const char *path);
