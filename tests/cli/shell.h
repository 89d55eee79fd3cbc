/* Runs the built commands as a user would: through a shell in a scratch folder, with or without a
 * terminal. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include <cmocka.h>

/* Options that make a key cheap to try. */
#define QUICK " --kdf-memory 1 --kdf-time 1 "

/* Runs a test in an empty working folder, with the commands on its PATH. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)
int scratch_enter(void **state);
int scratch_leave(void **state);

/* Makes the folder "vol" with a header and nothing else. */
void make_header(const char *password);

/* Unlocks "vol" with that password file, as every command does. */
int try_passfile(const char *path);

/* Asserts the exit status, and that the output or the errors hold `words`. Standard input is empty. */
void expect(int status, const char *words, const char *command);

/* The same, and that it printed one line in all. */
void expect_line(int status, const char *words, const char *command);

struct terminal {
    int master, slave;
    pid_t pid;
    char screen[8192];
    size_t len, seen;
};

void terminal_start(struct terminal *terminal, const char *command);

/* Waits for `prompt` to appear after the last one, then types. */
void terminal_answer(struct terminal *terminal, const char *prompt, const char *keys);

/* Returns the status as a shell gives it. Asserts that the terminal is as it was, with no input left. */
int terminal_finish(struct terminal *terminal);
