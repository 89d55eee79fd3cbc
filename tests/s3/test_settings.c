/* URLs, and where their requests would go. Nothing here makes one. */
#include <unistd.h>

#include "fs/remote/address.h"
#include "fs/remote/sign.h"
#include "tests/s3/mock.h"

static void every_spelling_of_a_place_gives_one_text(void **state)
{
    (void)state;
    static const char *const same[][2] = {
        {"s3://abc", "s3://abc"},
        {"s3://abc//", "s3://abc"},
        {"s3://a.b-c//x///y/", "s3://a.b-c/x/y"},
        {"s3://Old_One/ a%2Fb+é?#/.../.x", "s3://Old_One/ a%2Fb+é?#/.../.x"},
    };
    struct dfs_s3_url url;
    for (size_t i = 0; i < sizeof same / sizeof *same; i++) {
        assert_gives(dfs_s3_url_parse(&url, same[i][0], &last_error), 0);
        assert_string_equal(url.text, same[i][1]);
    }
}

static void a_url_that_cannot_name_a_volume_is_refused(void **state)
{
    (void)state;
    static const char *const wrong[][2] = {
        {"/folder", "begins with s3://"},
        {"s3://", "not a valid bucket name"},
        {"s3:///abc", "not a valid bucket name"},
        {"s3://ab", "not a valid bucket name"},
        {"s3://a b c", "not a valid bucket name"},
        {"s3://...", "not a valid bucket name"},
        {"s3://abc/x/../y", "'..'"},
        {"s3://abc/.", "'..'"},
        {"s3://abc/x\ny", "control character"},
        {"s3://abc/\xff", "not UTF-8"},
        {"s3://abc--usw2-az1--x-s3/x", "directory bucket"},
        {"s3://id:hush/hush@abc", "cannot contain credentials"},
    };
    struct dfs_s3_url url;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_fails(dfs_s3_url_parse(&url, wrong[i][0], &last_error), -EINVAL, wrong[i][1]);
    assert_null(strstr(last_error.text, "hush"));

    char text[2000];
    snprintf(text, sizeof text, "s3://%063d/%0900d", 0, 0);
    assert_gives(dfs_s3_url_parse(&url, text, &last_error), 0);
    snprintf(text, sizeof text, "s3://abc/%0899d/x", 0);
    assert_fails(dfs_s3_url_parse(&url, text, &last_error), -EINVAL, "over 900 bytes");
    snprintf(text, sizeof text, "s3://%064d", 0);
    assert_fails(dfs_s3_url_parse(&url, text, &last_error), -EINVAL, "not a valid bucket name");
}

static struct dfs_s3_settings settings;

static int read_settings(void)
{
    struct dfs_aws_files files;
    int err = dfs_aws_files_find(&files, &last_error);
    return err ? err : dfs_s3_settings_read(&settings, &files, &last_error);
}

static void assert_address(const char *text, const char *expected)
{
    struct dfs_s3_url url;
    struct dfs_s3_address address;
    char joined[2000];
    assert_gives(dfs_s3_url_parse(&url, text, &last_error), 0);
    assert_gives(read_settings(), 0);
    dfs_s3_address_make(&address, &url, &settings);
    snprintf(joined, sizeof joined, "%s://%s%s/%s", address.scheme, address.host, address.root,
             address.prefix);
    assert_string_equal(joined, expected);
}

static void the_bucket_goes_in_the_host_only_where_that_works(void **state)
{
    (void)state;
    unsetenv("AWS_ENDPOINT_URL");
    assert_address("s3://abc/x", "https://abc.s3.us-east-1.amazonaws.com/x/");
    assert_address("s3://a.c", "https://s3.us-east-1.amazonaws.com/a.c/");
    setenv("AWS_USE_FIPS_ENDPOINT", "True", 1);
    setenv("AWS_USE_DUALSTACK_ENDPOINT", "true", 1);
    assert_address("s3://abc", "https://abc.s3-fips.dualstack.us-east-1.amazonaws.com/");
    s3_clear_environment();
    setenv("AWS_REGION", "cn-north-1", 1);
    assert_address("s3://abc", "https://abc.s3.cn-north-1.amazonaws.com.cn/");

    setenv("AWS_ENDPOINT_URL", "HTTP://[::1]:9000/Base/", 1);
    assert_address("s3://abc/x", "http://[::1]:9000/Base/abc/x/");
    setenv("AWS_ENDPOINT_URL", "https://Store.invalid:443/", 1);
    assert_address("s3://abc/x", "https://store.invalid/abc/x/");
    assert_string_equal(settings.endpoint, "https://store.invalid");
    setenv("AWS_CONFIG_FILE", "config", 1);
    write_text("config", "[default]\ns3 =\n  addressing_style = virtual\n");
    assert_address("s3://abc/x", "https://abc.store.invalid/x/");
}

static void assert_settings(const char *region, const char *endpoint)
{
    assert_gives(read_settings(), 0);
    assert_string_equal(settings.region, region);
    assert_string_equal(settings.endpoint, endpoint);
}

static void settings_rank_as_in_the_aws_tools(void **state)
{
    (void)state;
    unsetenv("AWS_ENDPOINT_URL");
    expect(0, "", "mkdir .aws && touch one.pem two.pem");
    write_text(".aws/config",
               "\xef\xbb\xbf[default]\r\nregion=r1\r\n; a comment\n\n"
               "[work]\nregion = not-a-profile\n"
               "[profile work] # a comment\n  Region : r2\n  endpoint_url = http://profile.invalid\n"
               "  ca_bundle = ~/one.pem\n"
               "[profile \"two words, and longer than inih lets a section's name be\"]\n"
               "endpoint_url = http://profile.invalid\nservices = mine\n"
               "[services mine]\nsqs =\n\tendpoint_url = http://sqs.invalid\n"
               "s3 =\n# a comment\n\tother = 1\n\tendpoint_url = http://services.invalid\n");
    assert_settings("r1", "");
    setenv("AWS_DEFAULT_PROFILE", "work", 1);
    assert_settings("r2", "http://profile.invalid");
    assert_non_null(strstr(settings.ca_bundle, "/one.pem"));
    setenv("AWS_CA_BUNDLE", "two.pem", 1);
    setenv("AWS_PROFILE", "two words, and longer than inih lets a section's name be", 1);
    assert_settings("us-east-1", "http://services.invalid");
    assert_true(settings.ca_bundle[0] == '/' && strstr(settings.ca_bundle, "/two.pem"));
    setenv("AWS_DEFAULT_REGION", "r3", 1);
    setenv("AWS_ENDPOINT_URL", "http://all.invalid", 1);
    assert_settings("r3", "http://all.invalid");
    setenv("AWS_REGION", "r4", 1);
    setenv("AWS_ENDPOINT_URL_S3", "http://s3.invalid", 1);
    assert_settings("r4", "http://s3.invalid");
    setenv("AWS_REGION", "", 1);
    setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true", 1);
    assert_settings("r3", "");
}

static void a_wrong_setting_is_named(void **state)
{
    (void)state;
    static const char *const wrong[][3] = {
        {"AWS_REGION", "a.invalid/", "is not a region"},
        {"AWS_PROFILE", "absent", "the profile 'absent' is in neither"},
        {"AWS_CA_BUNDLE", "absent.pem", "absent.pem: No such file"},
        {"AWS_CONFIG_FILE", "broken", "line 3 of"},
        {"AWS_CONFIG_FILE", "long", "has a line of over"},
        {"AWS_CONFIG_FILE", "services", "has no [services absent]"},
        {"AWS_CONFIG_FILE", "style", "use auto, path or virtual"},
        {"AWS_SHARED_CREDENTIALS_FILE", ".", "Is a directory"},
        {"AWS_ENDPOINT_URL", "store.invalid", "AWS_ENDPOINT_URL is not a valid endpoint"},
        {"AWS_ENDPOINT_URL", "ftp://store.invalid", "not a valid endpoint"},
        {"AWS_ENDPOINT_URL", "http://", "not a valid endpoint"},
        {"AWS_ENDPOINT_URL", "http://store.invalid:65536", "not a valid endpoint"},
        {"AWS_ENDPOINT_URL", "http://store.invalid/?a", "not a valid endpoint"},
        {"AWS_ENDPOINT_URL_S3", "http://me:hush@store.invalid",
         "AWS_ENDPOINT_URL_S3 is not a valid endpoint"},
    };
    write_text("broken", "[default]\nregion = a\nhush\n");
    write_text("long", "[default]\nregion = %040000d\n", 0);
    write_text("services", "[default]\nservices = absent\n");
    write_text("style", "[default]\ns3 =\n addressing_style = odd\n");
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        s3_clear_environment();
        setenv(wrong[i][0], wrong[i][1], 1);
        assert_fails(read_settings(), -EACCES, wrong[i][2]);
        assert_null(strstr(last_error.text, "hush"));
    }
}

static void times_are_read_with_their_zone(void **state)
{
    (void)state;
    static const char *const same[] = {"2024-05-06T07:08:09.25Z", "2024-05-06T09:08:09.250999+02:00",
                                       "2024-05-06T05:38:09.250-0130", "2024-05-06T07:08:09.250"};
    int64_t ms;
    for (size_t i = 0; i < sizeof same / sizeof *same; i++) {
        assert_true(dfs_aws_parse_time(&ms, same[i]));
        assert_int_equal(ms, INT64_C(1714979289250));
    }
    assert_false(dfs_aws_parse_time(&ms, "2024-05-06"));
    assert_false(dfs_aws_parse_time(&ms, "2024-05-06T07:08:09Zulu"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_place_gives_one_text),
        cmocka_unit_test(a_url_that_cannot_name_a_volume_is_refused),
        mock_test(the_bucket_goes_in_the_host_only_where_that_works),
        mock_test(settings_rank_as_in_the_aws_tools),
        mock_test(a_wrong_setting_is_named),
        cmocka_unit_test(times_are_read_with_their_zone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
