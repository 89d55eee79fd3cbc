/* The sample volume beside a scratch folder, for tests that need real files. */
#pragma once

#include "tests/check/harm.h"
#include "tests/cli/shell.h"

int folder_setup(void **state);
int folder_teardown(void **state);
#define folder_test(test) cmocka_unit_test_setup_teardown(test, folder_setup, folder_teardown)

/* Writes the closed volume to the folder "vol", and its password to "pass". */
void export_volume(struct rig *rig);
