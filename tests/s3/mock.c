#include "tests/s3/mock.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_REPLIES = 256 };

/* The counters publish what was written before them. */
static struct mock {
    int listener;
    pthread_t thread;
    struct dfs_remote *remote;
    struct {
        char *bytes;
        bool closes;
    } replies[MAX_REPLIES];
    atomic_uint reply_count, request_count, connection_count;
    char request[32 << 10];
} mock;

static bool read_request(FILE *input)
{
    size_t len = 0, body_len = 0;
    char *line;
    do {
        line = fgets(mock.request + len, (int)(sizeof mock.request - len), input);
        if (!line)
            return false;
        len += strlen(line);
        if (strncasecmp(line, "content-length:", strlen("content-length:")) == 0)
            body_len = strtoul(line + strlen("content-length:"), NULL, 10);
    } while (strcmp(line, "\r\n") != 0);
    for (; body_len; body_len--)
        if (getc_unlocked(input) == EOF)
            return false;
    return true;
}

static void *serve(void *context)
{
    for (int fd; (fd = accept4(mock.listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        FILE *input = fdopen(fd, "r");
        mock.connection_count++;
        for (bool open = true; open && read_request(input);) {
            unsigned number = mock.request_count++;
            if (number >= mock.reply_count)
                break;
            open = !mock.replies[number].closes;
            send(fd, mock.replies[number].bytes, strlen(mock.replies[number].bytes), MSG_NOSIGNAL);
        }
        fclose(input);
    }
    return context;
}

int mock_enter(void **state)
{
    assert_int_equal(scratch_enter(state), 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof address;
    mock = (struct mock){.listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    assert_int_equal(bind(mock.listener, (struct sockaddr *)&address, len), 0);
    assert_int_equal(getsockname(mock.listener, (struct sockaddr *)&address, &len), 0);
    assert_int_equal(listen(mock.listener, 8), 0);
    assert_int_equal(pthread_create(&mock.thread, NULL, serve, NULL), 0);

    char text[256];
    s3_clear_environment();
    snprintf(text, sizeof text, "http://127.0.0.1:%d", ntohs(address.sin_port));
    setenv("AWS_ENDPOINT_URL", text, 1);
    setenv("AWS_ACCESS_KEY_ID", "madeup", 1);
    setenv("AWS_SECRET_ACCESS_KEY", MOCK_SECRET, 1);
    assert_non_null(getcwd(text, sizeof text));
    return setenv("HOME", text, 1);
}

static void close_remote(void)
{
    if (mock.remote)
        mock.remote->ops->free(mock.remote);
    mock.remote = NULL;
}

int mock_leave(void **state)
{
    close_remote();
    shutdown(mock.listener, SHUT_RDWR);
    pthread_join(mock.thread, NULL);
    close(mock.listener);
    for (unsigned i = 0; i < mock.reply_count; i++)
        free(mock.replies[i].bytes);
    int failed = scratch_leave(state);
    assert_int_equal(mock.request_count, mock.reply_count);
    return failed;
}

struct dfs_remote *mock_open(const char *url)
{
    close_remote();
    mock.remote = s3_open(url);
    return mock.remote;
}

static void add_reply(const char *bytes, bool closes)
{
    assert_true(mock.reply_count < MAX_REPLIES);
    mock.replies[mock.reply_count].bytes = strdup(bytes);
    mock.replies[mock.reply_count].closes = closes;
    mock.reply_count++;
}

void mock_reply(int status, const char *headers, const char *body)
{
    char *bytes;
    assert_true(asprintf(&bytes, "HTTP/1.1 %d Words\r\n%sContent-Length: %zu\r\n\r\n%s", status, headers,
                         strlen(body), body) > 0);
    add_reply(bytes, false);
    free(bytes);
}

void mock_fault(int status, const char *code)
{
    char body[256];
    snprintf(body, sizeof body,
             "<?xml version=\"1.0\"?>\n<Error><Code>%s</Code><Message>Two\nlines.</Message></Error>", code);
    mock_reply(status, "", body);
}

void mock_reply_and_close(const char *bytes)
{
    add_reply(bytes, true);
}

void mock_silence(void)
{
    add_reply("", false);
}

const char *mock_request(void)
{
    return mock.request_count ? mock.request : "";
}

unsigned mock_request_count(void)
{
    return mock.request_count;
}

unsigned mock_connection_count(void)
{
    return mock.connection_count;
}

void check_sent(const char *words, bool wanted)
{
    if ((strstr(mock_request(), words) != NULL) != wanted)
        fail_msg("the request should %s \"%s\":\n%s", wanted ? "have" : "lack", words, mock_request());
}
