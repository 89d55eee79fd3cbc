#include "tools/cli/nesting.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

bool dfs_path_lies_in(const char *inner, const char *outer)
{
    size_t len = strcmp(outer, "/") == 0 ? 0 : strlen(outer);
    return strncmp(inner, outer, len) == 0 && (inner[len] == '/' || !inner[len]);
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* It goes up by "..", which at the root leads to the same folder again. */
bool dfs_folder_lies_in(const char *inner, const char *outer)
{
    struct stat wanted, here, below = {0};
    if (stat(outer, &wanted))
        return false;

    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", inner);
    int fd = open(inner, FOLDER_FLAGS);
    if (fd < 0)
        fd = open(dirname(copy), FOLDER_FLAGS);

    bool found = false;
    for (; fd >= 0 && !found && !fstat(fd, &here) && !is_same_file(&here, &below); below = here) {
        found = is_same_file(&here, &wanted);
        int above = openat(fd, "..", FOLDER_FLAGS);
        close(fd);
        fd = above;
    }
    if (fd >= 0)
        close(fd);
    return found;
}
