/* dynafs-key rotate. It has two volumes and options of its own, so it reads the command line by itself. */
#pragma once

#include <stdbool.h>

/* clang-format off */
#define DFS_ROTATE_HELP \
    "rotate also takes these options. If it is interrupted, run it again with the same keys:\n" \
    "  --cipher NAME        cipher for the new volume (default: that of VOLUME)\n" \
    "  --allow-weak-cipher  accept a cipher that keeps contents neither secret nor authentic\n" \
    "  --chunk-size SIZE    unit of encryption, from 4K to 1M (default: that of VOLUME)\n" \
    "  --engine NAME        where to encrypt: auto, gpu or cpu (default auto)\n"
/* clang-format on */

/* Is the first operand "rotate"? It leaves getopt ready to start again. */
bool dfs_rotate_is_asked(int argc, char **argv);

/* Returns the exit code. `help` is what --help prints. */
int dfs_rotate_main(int argc, char **argv, const char *help);
