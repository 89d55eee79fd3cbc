/* A real S3 server on a free port of loopback, with made-up credentials and the empty bucket s3://bucket.
 * Link s3_support for it. Starting one takes a second or so, so let a program's tests share it, each with a
 * path of its own:
 *
 *     static struct s3_server server;
 *     static void a_test(void **state) { s3_need(&server, "minio"); ... }
 *     int main(void) { int failed = cmocka_run_group_tests(tests, NULL, NULL); s3_stop(&server); ... }
 *
 * Start and restart it from the main thread: it is killed when the thread that started it ends. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define S3_BUCKET_URL "s3://bucket"

struct s3_server {
    /* Empty until it is started. It has `data`, the server's `log`, and the clients' `home`. */
    char folder[64];
    pid_t pid; /* 0 while it is not running. */
    char variables[2048];
};

/* Drops every AWS_* variable and every proxy from the environment. */
void s3_clear_environment(void);

/* Makes sure that the server runs, even if an earlier test left it paused or killed, and sets the AWS_*
 * variables, HOME and XDG_* for it. Skips the test if the server is not installed. `server` begins zeroed,
 * and `kind` is "minio", "minio-tls", "seaweedfs" or "rclone". SeaweedFS holds writes back for its first 15
 * s. */
void s3_need(struct s3_server *server, const char *kind);

/* Kills it and deletes its folder. It does nothing to one that was never started. */
void s3_stop(struct s3_server *server);

/* Sets the variables to a key that can only get and list, which only MinIO offers, or back to the full
 * one. */
void s3_use_read_only(const struct s3_server *server);
void s3_use_full_access(const struct s3_server *server);

/* A paused server accepts connections and never answers. A killed one refuses them. */
void s3_pause(const struct s3_server *server);
void s3_resume(const struct s3_server *server);
void s3_kill(struct s3_server *server);
/* After a kill: the same port and the same objects. */
void s3_restart(struct s3_server *server);

/* Opens a URL with the variables as they are now. */
struct dfs_remote *s3_open(const char *url);
