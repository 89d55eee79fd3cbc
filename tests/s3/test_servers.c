/* The client against real servers, and the commands against those that are not MinIO. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/s3/commands.h"

static struct s3_server minio, minio_tls, seaweedfs, rclone;

static void check_objects(struct dfs_remote *remote)
{
    assert_gives(get_text(remote, "a/1", 0, 10), -ENOENT);
    assert_gives(put_text(remote, "a/1", "0123456789", DFS_PUT_IF_ABSENT), 0);
    assert_gives(put_text(remote, "a/2", "old", DFS_PUT_ANYWAY), 0);
    assert_gives(put_text(remote, "a/2", "", DFS_PUT_ANYWAY), 0);
    assert_gives(put_text(remote, "b-3", "x", DFS_PUT_ANYWAY), 0);
    static const struct {
        unsigned off, len;
        const char *text;
    } ranges[] = {{0, 10, "0123456789"}, {0, 60, "0123456789"}, {0, 1, "0"}, {3, 4, "3456"},
                  {9, 5, "9"},           {10, 5, ""},           {99, 1, ""}};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        assert_gives(get_text(remote, "a/1", ranges[i].off, ranges[i].len), strlen(ranges[i].text));
        assert_string_equal(last_text, ranges[i].text);
    }
    assert_gives(get_text(remote, "a/2", 0, 10), 0);
}

static void check_listings(struct dfs_remote *remote)
{
    assert_gives(list_page(remote, "", NULL, 1000), 0);
    assert_string_equal(last_keys, "a/1 a/2 b-3");
    assert_int_equal(last_page[0].size, 10);
    assert_int_equal(last_page[1].size, 0);
    assert_in_range(last_page[0].age_ms, 0, 600 * 1000);
    assert_gives(list_page(remote, "", NULL, 2), 1);
    assert_string_equal(last_keys, "a/1 a/2");
    assert_gives(list_page(remote, "", "a/2", 2), 0);
    assert_string_equal(last_keys, "b-3");
    assert_gives(list_page(remote, "a/", "a/1", 5), 0);
    assert_string_equal(last_keys, "a/2");
    assert_gives(list_page(remote, "a/", "a/2", 5), 0);
    assert_string_equal(last_keys, "");
    assert_gives(list_page(remote, "none/", NULL, 5), 0);
    assert_string_equal(last_keys, "");
}

static void check_large_object(struct dfs_remote *remote)
{
    enum { LEN = (3 << 20) + 5, OFF = 70001 };
    uint8_t *data = malloc(LEN), *back = malloc(LEN);
    assert_true(data && back);
    for (size_t i = 0; i < LEN; i++)
        data[i] = i % 251;
    assert_gives(remote->ops->put(remote, "large", data, LEN, DFS_PUT_ANYWAY, &last_error), 0);
    assert_gives(remote->ops->get(remote, back, LEN, "large", OFF, &last_error), LEN - OFF);
    assert_memory_equal(back, data + OFF, LEN - OFF);
    free(data);
    free(back);
}

/* The first path is the start of the others, whose objects must not show in it. */
static void check_server(int second_create)
{
    static const char *const urls[] = {"s3://bucket/p q+r%20&=?#<é>/~x", "s3://bucket/p2", "s3://bucket/p"};
    for (size_t i = 0; i < sizeof urls / sizeof *urls; i++) {
        struct dfs_remote *remote = s3_open(urls[i]);
        check_objects(remote);
        check_listings(remote);
        assert_gives(put_text(remote, "b-3", "y", DFS_PUT_IF_ABSENT), second_create);
        assert_gives(get_text(remote, "b-3", 0, 1), 1);
        assert_string_equal(last_text, second_create ? "x" : "y");
        assert_gives(remote->ops->remove(remote, "b-3", &last_error), 0);
        assert_gives(remote->ops->remove(remote, "b-3", &last_error), 0);
        assert_gives(get_text(remote, "b-3", 0, 1), -ENOENT);
        if (i == 0)
            check_large_object(remote);
        remote->ops->free(remote);
    }
}

static void check_refusals(void)
{
    struct dfs_remote *remote = s3_open("s3://no-such-bucket/p");
    assert_fails(list_page(remote, "", NULL, 1), -EACCES, "has no bucket 'no-such-bucket'; create it");
    assert_fails(get_text(remote, "a", 0, 1), -EACCES, "has no bucket");
    remote->ops->free(remote);
    setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret", 1);
    remote = s3_open(S3_BUCKET_URL);
    assert_fails(get_text(remote, "a", 0, 1), -EACCES,
                 "does not accept the credentials from AWS_ACCESS_KEY_ID");
    assert_null(strstr(last_error.text, "a-wrong-secret"));
    remote->ops->free(remote);
}

static void minio_keeps_the_contract(void **state)
{
    (void)state;
    s3_need(&minio, "minio");
    check_server(-EEXIST);
    check_refusals();
}

/* SeaweedFS holds writes back for 15 s after it starts, so this runs first, and its other tests last. */
static void seaweedfs_refuses_a_wrong_bucket_or_key(void **state)
{
    (void)state;
    s3_need(&seaweedfs, "seaweedfs");
    check_refusals();
}

static void seaweedfs_keeps_the_contract(void **state)
{
    (void)state;
    s3_need(&seaweedfs, "seaweedfs");
    check_server(-EEXIST);
}

static void rclone_keeps_it_but_ignores_the_condition(void **state)
{
    (void)state;
    s3_need(&rclone, "rclone");
    check_server(0);
    check_refusals();
}

static void seaweedfs_gives_a_volume_back(void **state)
{
    (void)state;
    use_server(&seaweedfs, "seaweedfs");
    in_folder_volume(FILL);
    succeed("dynafs-copy vol $URL && " SNAPSHOT("create") "$URL one && " FSCK "$URL");
    succeed("dynafs-copy $URL vol && " HAS_BIG("--snapshot one vol"));
    s3_stop(&seaweedfs);
}

static void a_store_that_ignores_the_condition_is_refused_for_writing(void **state)
{
    (void)state;
    use_server(&rclone, "rclone");
    expect_line(1, "ignores conditional PUTs", MKFS "$URL");
    expect(1, "ignores conditional PUTs", MKFS "vol && dynafs-copy vol $URL");
    assert_int_equal(count_objects(), 0);
}

static void certificates_are_verified(void **state)
{
    (void)state;
    s3_need(&minio_tls, "minio-tls");
    struct dfs_remote *remote = s3_open(S3_BUCKET_URL);
    check_objects(remote);
    check_listings(remote);
    check_large_object(remote);
    remote->ops->free(remote);

    char path[128];
    snprintf(path, sizeof path, "%s/settings", minio_tls.folder);
    setenv("AWS_CA_BUNDLE", path, 1);
    remote = s3_open(S3_BUCKET_URL);
    assert_fails(get_text(remote, "a/1", 0, 1), -EACCES, "a file in PEM format");
    remote->ops->free(remote);
    unsetenv("AWS_CA_BUNDLE");
    remote = s3_open(S3_BUCKET_URL);
    assert_fails(get_text(remote, "a/1", 0, 1), -EACCES, "AWS_CA_BUNDLE");
    remote->ops->free(remote);
    s3_stop(&minio_tls);
}

static void a_temporary_key_that_only_reads_is_told_what_it_lacks(void **state)
{
    (void)state;
    s3_need(&minio, "minio");
    struct dfs_remote *remote = s3_open("s3://bucket/readers");
    assert_gives(put_text(remote, "a", "text", DFS_PUT_ANYWAY), 0);
    remote->ops->free(remote);

    s3_use_read_only(&minio);
    remote = s3_open("s3://bucket/readers");
    assert_gives(get_text(remote, "a", 0, 9), 4);
    assert_gives(get_text(remote, "b", 0, 9), -ENOENT);
    assert_gives(list_page(remote, "", NULL, 5), 0);
    assert_fails(put_text(remote, "b", "text", DFS_PUT_IF_ABSENT), -EACCES, "grant them s3:PutObject");
    assert_fails(remote->ops->remove(remote, "a", &last_error), -EACCES, "grant them s3:DeleteObject");
    remote->ops->free(remote);
}

struct race {
    struct dfs_remote *remote;
    atomic_int won, lost;
};

static void *create_one(void *context)
{
    static const char data[1 << 20];
    struct race *race = context;
    int err;
    do
        err = race->remote->ops->put(race->remote, "one", data, sizeof data, DFS_PUT_IF_ABSENT, NULL);
    while (err == -EAGAIN);
    race->won += err == 0;
    race->lost += err == -EEXIST;
    return NULL;
}

static void one_of_many_threads_creates_a_key(void **state)
{
    (void)state;
    enum { THREADS = 40 };
    s3_need(&minio, "minio");
    struct race race = {.remote = s3_open("s3://bucket/race")};
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, create_one, &race), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(race.won, 1);
    assert_int_equal(race.lost, THREADS - 1);
    race.remote->ops->free(race.remote);
}

static void *cancel_soon(void *context)
{
    struct dfs_remote *remote = context;
    usleep(50 * 1000);
    remote->ops->cancel(remote);
    return NULL;
}

static void an_outage_passes_and_a_wait_can_be_cancelled(void **state)
{
    (void)state;
    s3_need(&minio, "minio");
    struct dfs_remote *remote = s3_open("s3://bucket/outage");
    assert_gives(put_text(remote, "a", "text", DFS_PUT_ANYWAY), 0);
    s3_kill(&minio);
    assert_fails(get_text(remote, "a", 0, 9), -EAGAIN, "127.0.0.1");
    s3_restart(&minio);
    assert_gives(get_text(remote, "a", 0, 9), 4);

    s3_pause(&minio);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel_soon, remote), 0);
    assert_gives(get_text(remote, "a", 0, 9), -ECANCELED);
    pthread_join(thread, NULL);
    s3_resume(&minio);
    assert_gives(list_page(remote, "", NULL, 1), -ECANCELED);
    remote->ops->free(remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seaweedfs_refuses_a_wrong_bucket_or_key),
        cmocka_unit_test(minio_keeps_the_contract),
        cmocka_unit_test(a_temporary_key_that_only_reads_is_told_what_it_lacks),
        cmocka_unit_test(one_of_many_threads_creates_a_key),
        cmocka_unit_test(an_outage_passes_and_a_wait_can_be_cancelled),
        cmocka_unit_test(certificates_are_verified),
        cmocka_unit_test(rclone_keeps_it_but_ignores_the_condition),
        command_test(a_store_that_ignores_the_condition_is_refused_for_writing),
        cmocka_unit_test(seaweedfs_keeps_the_contract),
        command_test(seaweedfs_gives_a_volume_back),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    s3_stop(&minio);
    s3_stop(&minio_tls);
    s3_stop(&seaweedfs);
    s3_stop(&rclone);
    return failed;
}
