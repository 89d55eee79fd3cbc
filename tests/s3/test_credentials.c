/* Where credentials come from, and how they are renewed. */
#include <unistd.h>

#include "fs/remote/process.h"
#include "fs/remote/sources.h"
#include "tests/s3/mock.h"

#define KEYS(id) "aws_access_key_id = " id "\naws_secret_access_key = hush\n"
#define PRINTED(rest) "{\"Version\": 1, \"AccessKeyId\": \"printed\", \"SecretAccessKey\": \"hush\"" rest "}"

static struct dfs_aws_found found;

static int find_key(void)
{
    struct dfs_aws_files files;
    atomic_bool cancelled = false;
    assert_gives(dfs_aws_files_find(&files, &last_error), 0);
    last_error.text[0] = '\0';
    int err = dfs_aws_find_key(&found, &files, &cancelled, &last_error);
    assert_null(strstr(last_error.text, "hush"));
    return err;
}

static void assert_key(const char *id)
{
    assert_gives(find_key(), 0);
    assert_string_equal(found.key.id, id);
}

static void use_files(void)
{
    unsetenv("AWS_ACCESS_KEY_ID");
    unsetenv("AWS_SECRET_ACCESS_KEY");
    setenv("AWS_CONFIG_FILE", "config", 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials", 1);
}

static void sources_rank_as_in_the_aws_tools(void **state)
{
    (void)state;
    use_files();
    assert_fails(find_key(), -EACCES, "there are no credentials for the bucket; set AWS_ACCESS_KEY_ID");
    write_text("config", "[default]\n" KEYS("config"));
    assert_key("config");
    write_text("printed", PRINTED(", \"SessionToken\": \"token\""));
    write_text("config", "[default]\n" KEYS("config") "credential_process = cat printed\n");
    assert_key("printed");
    assert_string_equal(found.key.token, "token");
    write_text("credentials", "[other]\n" KEYS("other") "[default]\n" KEYS("file"));
    assert_key("file");
    assert_string_equal(found.key.token, "");
    setenv("AWS_PROFILE", "other", 1);
    assert_key("other");
    setenv("AWS_ACCESS_KEY_ID", "variable", 1);
    assert_fails(find_key(), -EACCES, "lack the secret access key");
    setenv("AWS_SECRET_ACCESS_KEY", "hush", 1);
    assert_key("variable");
    setenv("AWS_SESSION_TOKEN", "hush\r\nother: header", 1);
    assert_fails(find_key(), -EACCES, "an unusual character");
}

static void a_value_in_a_file_arrives_whole(void **state)
{
    (void)state;
    use_files();
    for (int len = 170; len < 16000; len += len < 210 ? 1 : 5000) {
        write_text("credentials",
                   "[default]\naws_session_token=%0*d==\naws_access_key_id=a\naws_secret_access_key=b ;c#",
                   len, 7);
        assert_key("a");
        assert_string_equal(found.key.secret, "b ;c#");
        assert_string_equal(found.key.token + len - 1, "7==");
    }
    write_text("credentials", "[default]\n" KEYS("a") "aws_session_token = %020000d\n", 0);
    assert_fails(find_key(), -EACCES, "are too long");
}

static void a_profile_that_needs_a_service_gets_the_remedy(void **state)
{
    (void)state;
    use_files();
    write_text("credentials", "[default]\n" KEYS("somebody-else"));
    write_text("config", "[default]\nrole_arn = a-role\n[profile sso]\nsso_role_name = a-role\n");
    assert_fails(find_key(), -EACCES, "assumes a role");
    setenv("AWS_PROFILE", "sso", 1);
    assert_fails(find_key(), -EACCES, "credential_process = aws configure export-credentials --profile sso");
}

static void a_process_that_fails_is_explained_without_its_secrets(void **state)
{
    (void)state;
    use_files();
    static const char *const failures[][2] = {
        {"./absent hush", "cannot run credential_process './absent': No such file"},
        {"sh -c 'echo hush; echo hush >&2; exit 3'", "ended with status 3"},
        {"echo 'hush", "unclosed quote"},
        {"echo hush", "did not print JSON"},
        {"yes hush", "printed too much"},
        {"echo '{\"Version\": 1, \"SecretAccessKey\": \"hush\"}'", "lack the access key's id"},
        {"echo '" PRINTED(", \"Expiration\": 5") "'", "must be a time"},
        {"echo '" PRINTED(", \"Expiration\": \"2001-01-01T00:00:00Z\"") "'", "have already expired"},
    };
    for (size_t i = 0; i < sizeof failures / sizeof *failures; i++) {
        write_text("config", "[default]\ncredential_process = %s\n", failures[i][0]);
        assert_fails(find_key(), -EACCES, failures[i][1]);
    }
}

static void a_process_has_no_shell_and_a_time_limit(void **state)
{
    (void)state;
    char out[256] = "";
    atomic_bool cancelled = false;
    struct dfs_process process = {"printf <%s> $HOME 'a \\b'\"c \\\"d\"  e\\ f '' ; *", "/", 600, &cancelled};
    assert_true(dfs_process_run(out, sizeof out, &process, NULL) > 0);
    assert_string_equal(out, "<$HOME><a \\bc \"d><e f><><;><*>");
    process = (struct dfs_process){"sleep 600", "", 0, &cancelled};
    assert_fails(dfs_process_run(out, sizeof out, &process, &last_error), -EAGAIN, "did not finish");
    process.limit_s = 600;
    cancelled = true;
    assert_gives(dfs_process_run(out, sizeof out, &process, NULL), -ECANCELED);
}

static void a_refused_key_is_read_again_from_its_file(void **state)
{
    (void)state;
    use_files();
    write_text("credentials", "[default]\n" KEYS("old"));
    struct dfs_remote *remote = mock_open(S3_BUCKET_URL);
    mock_fault(400, "ExpiredToken");
    assert_fails(put_text(remote, "k", "", DFS_PUT_ANYWAY), -EACCES,
                 "renew them, and they will be read again");

    write_text("credentials", "[default]\n" KEYS("new"));
    assert_int_equal(chdir("/"), 0);
    mock_fault(400, "ExpiredToken");
    assert_gives(put_text(remote, "k", "", DFS_PUT_ANYWAY), -EAGAIN);
    mock_fault(403, "AccessDenied");
    assert_gives(put_text(remote, "k", "", DFS_PUT_ANYWAY), -EACCES);
    assert_sent("Credential=new/");
}

/* Its key is "run1" the first time, and so on. The first lasts `first_s` seconds, and the others a day. */
static struct dfs_remote *open_with_process(int first_s)
{
    use_files();
    write_text("config", "[default]\ncredential_process = sh ./helper\n");
    write_text("helper",
               "echo >>runs; n=$(wc -l <runs); life=86400; [ $n != 1 ] || life=%d\n"
               "printf '{\"Version\": 1, \"AccessKeyId\": \"run%%s\", \"SecretAccessKey\": \"hush\", "
               "\"Expiration\": \"%%s\"}' $n $(date -u -d \"$life seconds\" +%%FT%%TZ)\n",
               first_s);
    return mock_open(S3_BUCKET_URL);
}

static void a_process_that_always_has_a_new_key_does_not_hide_a_refusal(void **state)
{
    (void)state;
    struct dfs_remote *remote = open_with_process(86400);
    mock_fault(403, "AccessDenied");
    assert_gives(put_text(remote, "k", "", DFS_PUT_ANYWAY), -EAGAIN);
    assert_sent("Credential=run1/");
    mock_fault(403, "AccessDenied");
    assert_fails(put_text(remote, "k", "", DFS_PUT_ANYWAY), -EACCES, "credential_process of the profile");
    assert_sent("Credential=run2/");
}

static time_t clock_ahead_s;

/* The client is linked to this instead of time(). */
time_t __wrap_time(time_t *out);
time_t __wrap_time(time_t *out)
{
    struct timespec now;
    assert_null(out);
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec + clock_ahead_s;
}

static void assert_signed_by(struct dfs_remote *remote, time_t ahead_s, const char *words)
{
    clock_ahead_s = ahead_s;
    mock_reply(200, "", "");
    assert_gives(put_text(remote, "k", "", DFS_PUT_ANYWAY), 0);
    assert_sent(words);
}

static void a_key_is_renewed_before_it_expires_and_kept_if_that_fails(void **state)
{
    (void)state;
    struct dfs_remote *remote = open_with_process(3600);
    assert_int_equal(chdir("/"), 0);
    assert_signed_by(remote, 0, "Credential=run1/");
    assert_signed_by(remote, 3600 - 290, "Credential=run2/");
    assert_signed_by(remote, 7200, "Credential=run2/");
    expect(0, "", "echo 'exit 1' >~/helper");
    assert_signed_by(remote, 86400 - 290, "Credential=run2/");
    clock_ahead_s = 90000;
    assert_fails(put_text(remote, "k", "", DFS_PUT_ANYWAY), -EACCES, "ended with status 1");
    clock_ahead_s = 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mock_test(sources_rank_as_in_the_aws_tools),
        mock_test(a_value_in_a_file_arrives_whole),
        mock_test(a_profile_that_needs_a_service_gets_the_remedy),
        mock_test(a_process_that_fails_is_explained_without_its_secrets),
        mock_test(a_process_has_no_shell_and_a_time_limit),
        mock_test(a_refused_key_is_read_again_from_its_file),
        mock_test(a_process_that_always_has_a_new_key_does_not_hide_a_refusal),
        mock_test(a_key_is_renewed_before_it_expires_and_kept_if_that_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
