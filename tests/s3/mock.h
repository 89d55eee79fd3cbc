/* An HTTP server on loopback that gives the replies it is told to, in order, on one connection at a time. */
#pragma once

#include "tests/s3/checks.h"

/* Runs a test in a scratch folder that is also HOME, with the AWS_* variables set for a new mock. */
#define mock_test(test) cmocka_unit_test_setup_teardown(test, mock_enter, mock_leave)
int mock_enter(void **state);
/* Asserts that every reply was asked for. */
int mock_leave(void **state);

#define MOCK_SECRET "made-up/secret+key"

/* Opens a URL with the variables as they are now. It replaces the last remote, and the mock frees it. */
struct dfs_remote *mock_open(const char *url);

/* Adds a whole reply. `headers` is empty, or lines that each end with "\r\n". */
void mock_reply(int status, const char *headers, const char *body);
/* Adds a reply that holds S3's <Error>. */
void mock_fault(int status, const char *code);
/* Adds these bytes as a reply, after which the connection is closed. */
void mock_reply_and_close(const char *bytes);
/* Adds a reply that never comes. */
void mock_silence(void);

/* The line and the headers of the last request. */
const char *mock_request(void);
unsigned mock_request_count(void);
unsigned mock_connection_count(void);

#define assert_sent(words) check_sent(words, true)
#define assert_not_sent(words) check_sent(words, false)
void check_sent(const char *words, bool wanted);
