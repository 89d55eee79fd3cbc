/* The control channel's two ends, with commands of the test's own. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "fs/base/array.h"
#include "fs/base/call.h"
#include "tests/cli/shell.h"

struct server {
    struct dfs_channel *channel;
    pthread_t thread;
    atomic_bool stopping;
    sem_t let_go;
};

static int echo(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    (void)context;
    int err = dfs_order_progress(order, 1, 2);
    for (size_t i = 0; !err && i < order->count; i++)
        err = dfs_order_output(order, order->arguments[i].data, order->arguments[i].len);
    return err ? err : dfs_fail(reply, -EDOM, "%zu arguments", order->count);
}

static int hold(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    (void)reply;
    int err = dfs_order_linger(order);
    sem_post(&((struct server *)context)->let_go);
    return err;
}

static int tell_busy(void *context, struct dfs_order *order, struct dfs_error *reply)
{
    (void)order, (void)reply;
    return dfs_channel_is_busy(((struct server *)context)->channel) ? -EBUSY : 0;
}

static void *serve(void *context)
{
    const struct dfs_command *const commands[] = {&(struct dfs_command){"echo", 1, 3, echo, false, NULL},
                                                  &(struct dfs_command){"hold", 0, 0, hold, false, NULL},
                                                  &(struct dfs_command){"busy", 0, 0, tell_busy, true, NULL},
                                                  NULL};
    struct server *server = context;
    while (!server->stopping) {
        poll(&(struct pollfd){dfs_channel_fd(server->channel), POLLIN, 0}, 1, 10);
        dfs_channel_serve(server->channel, commands, server);
    }
    dfs_channel_close(server->channel, 0, "");
    return NULL;
}

static void start(struct server *server, struct dfs_call *calls, size_t count)
{
    *server = (struct server){0};
    sem_init(&server->let_go, 0, 0);
    assert_int_equal(dfs_channel_open(&server->channel, ".", NULL, ".", NULL), 0);
    assert_int_equal(pthread_create(&server->thread, NULL, serve, server), 0);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(dfs_call_open(&calls[i], dfs_channel_name(server->channel)), 0);
}

static void stop(struct server *server)
{
    server->stopping = true;
    pthread_join(server->thread, NULL);
}

static int add_bytes(void *array, const void *data, size_t len)
{
    return dfs_array_append(array, data, len, 1);
}

static void add_progress(void *array, uint64_t done, uint64_t total)
{
    assert_int_equal(add_bytes(array, (uint8_t[]){done, total}, 2), 0);
}

static void arguments_and_output_are_any_bytes(void **state)
{
    (void)state;
    static const char large[DFS_MESSAGE_MAX];
    struct server server;
    struct dfs_call call;
    struct dfs_error said;
    struct dfs_array got = {0};
    struct dfs_argument arguments[] = {{"a\0\xff", 3}, {NULL, 0}, {"\n", 1}, {large, sizeof large}};
    start(&server, &call, 1);
    assert_int_equal(dfs_call_run(&said, &call, "echo", arguments, 3,
                                  &(struct dfs_call_sink){add_bytes, add_progress, &got}),
                     -EDOM);
    assert_string_equal(said.text, "3 arguments");
    assert_int_equal(got.count, 6);
    assert_memory_equal(got.items, "\1\2a\0\xff\n", 6);
    assert_int_equal(dfs_call_run(&said, &call, "echo", NULL, 0, NULL), -ENOSYS);
    assert_int_equal(dfs_call_run(&said, &call, "echo", arguments + 3, 1, NULL), -E2BIG);

    /* An argument that claims more bytes than the message has ends the connection. */
    assert_int_equal(send(call.fd, "echo\0\xff\xff\xff\xff.", 10, 0), 10);
    assert_int_equal(dfs_call_listen(&(struct dfs_answer){0}, &call, -1), -EPIPE);
    dfs_call_close(&call);
    stop(&server);
    free(got.items);
}

static void a_command_lingers_until_its_caller_or_the_daemon_goes(void **state)
{
    (void)state;
    struct server server;
    struct dfs_call calls[3];
    struct dfs_error said;
    start(&server, calls, 3);
    assert_int_equal(dfs_call_run(&said, &calls[2], "busy", NULL, 0, NULL), 0);
    assert_int_equal(dfs_call_run(&said, &calls[0], "hold", NULL, 0, NULL), 0);
    assert_int_equal(dfs_call_run(&said, &calls[1], "hold", NULL, 0, NULL), 0);
    assert_int_equal(dfs_call_run(&said, &calls[2], "busy", NULL, 0, NULL), -EBUSY);
    assert_int_equal(sem_trywait(&server.let_go), -1);
    dfs_call_close(&calls[0]);
    assert_int_equal(sem_wait(&server.let_go), 0);
    assert_true(dfs_call_lingers(&calls[1]));
    stop(&server);
    assert_int_equal(sem_trywait(&server.let_go), 0);
    assert_false(dfs_call_lingers(&calls[1]));
    dfs_call_close(&calls[1]);
    dfs_call_close(&calls[2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(arguments_and_output_are_any_bytes),
        scratch_test(a_command_lingers_until_its_caller_or_the_daemon_goes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
