/* The threads of a bucket. They block every signal, since they may start before a program has chosen which of
 * its threads takes those. */
#pragma once

#include <pthread.h>
#include <stddef.h>

int dfs_thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

/* Calls `work` for each index below `count`, on up to `threads` threads of which the caller's is one. The
 * first error ends that, and is returned. */
int dfs_threads_for_each(unsigned threads, size_t count, int (*work)(void *context, size_t index),
                         void *context);
