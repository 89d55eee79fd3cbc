/* The mistakes that people make with the arguments of dynafs. Each call returns 0, or prints the command that
 * was probably meant and returns an exit code. */
#pragma once

/* For "dynafs status DIR" and "dynafs fsck VOLUME". Call it before the options are parsed, since they may be
 * another command's. */
int dfs_advise_on_first_word(char **argv);

/* Once the options of a mount are parsed: the same, and a mount point that comes before its volume. */
int dfs_advise_on_operands(int argc, char **argv);
