/* What the client sends, and what it makes of replies that no sound server gives on demand. */
#include "fs/remote/http.h"
#include "tests/s3/mock.h"

#define DATE "Date: Mon, 06 May 2024 07:08:09 GMT\r\n"
#define ENTRY_AT(key, time)                                                                                  \
    "<Contents><Key>" key "</Key><LastModified>" time "</LastModified><Size>7</Size></Contents>"
#define ENTRY(key) ENTRY_AT(key, "2024-05-06T07:08:00.250Z")
#define PAGE(inside) "<ListBucketResult xmlns=\"x\">" inside "</ListBucketResult>"
#define LAST "<IsTruncated>false</IsTruncated>"
#define MORE(token) "<IsTruncated>true</IsTruncated><NextContinuationToken>" token "</NextContinuationToken>"
#define SIXTY "012345678901234567890123456789012345678901234567890123456789"

/* The example of a GET in AWS's description of Signature Version 4 for S3, with its example key. */
static void the_signature_is_the_published_one(void **state)
{
    (void)state;
    static const struct dfs_aws_key key = {.id = "id", .secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    const char *hash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    const struct dfs_header_field fields[] = {{"content-md5", NULL},
                                              {"host", "examplebucket.s3.amazonaws.com"},
                                              {"range", "bytes=0-9"},
                                              {"x-amz-content-sha256", hash},
                                              {"x-amz-date", "20130524T000000Z"}};
    const struct dfs_signed_request request = {"GET", "/test.txt",        "",         fields, 5,
                                               hash,  "20130524T000000Z", "us-east-1"};
    struct dfs_authorization authorization;
    assert_int_equal(dfs_aws_sign(&authorization, &request, &key), 0);
    assert_string_equal(authorization.text,
                        "AWS4-HMAC-SHA256 Credential=id/20130524/us-east-1/s3/aws4_request, "
                        "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
                        "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

static void requests_are_signed_and_share_a_connection(void **state)
{
    (void)state;
    static char large[2 << 20];
    struct dfs_remote *remote = mock_open("s3://bucket/a b+%é");
    mock_reply(200, "", "");
    assert_gives(put_text(remote, "k/1", "abc", DFS_PUT_IF_ABSENT), 0);
    assert_sent("PUT /bucket/a%20b%2B%25%C3%A9/k/1 HTTP/1.1\r\n");
    assert_sent("content-md5: kAFQmDzST7DWlj99KOF/cg==\r\n");
    assert_sent("if-none-match: *\r\n");
    assert_sent("SignedHeaders=content-md5;host;if-none-match;x-amz-content-sha256;x-amz-date,");
    assert_not_sent(MOCK_SECRET);
    mock_reply(200, "", "");
    assert_gives(remote->ops->put(remote, "k", large, sizeof large, DFS_PUT_ANYWAY, NULL), 0);
    assert_not_sent("Expect");
    assert_not_sent("if-none-match");
    mock_reply(204, "", "");
    assert_gives(remote->ops->remove(remote, "k", NULL), 0);
    assert_sent("DELETE /bucket/");
    assert_not_sent("Content-Length");
    mock_reply(200, "", PAGE(LAST));
    assert_gives(list_page(remote, "k/", "k/1", 7), 0);
    assert_sent("GET /bucket?encoding-type=url&list-type=2&max-keys=7&prefix=a%20b%2B%25%C3%A9%2Fk%2F&"
                "start-after=a%20b%2B%25%C3%A9%2Fk%2F1 HTTP/1.1\r\n");
    assert_int_equal(mock_connection_count(), 1);
}

static void each_refusal_means_the_same_to_every_call(void **state)
{
    (void)state;
    static const struct {
        int status, err;
        const char *code, *words;
    } refusals[] = {
        {409, -EAGAIN, "ConditionalRequestConflict", "409 ConditionalRequestConflict: Two lines."},
        {429, -EAGAIN, "TooManyRequests", "429"},
        {500, -EAGAIN, "InternalError", "500"},
        {503, -EAGAIN, "SlowDown", "503 SlowDown"},
        {400, -EAGAIN, "RequestTimeout", "400"},
        {400, -EAGAIN, "BadDigest", "400"},
        {404, -EAGAIN, "NotFound", "AWS_ENDPOINT_URL"},
        {500, -EAGAIN, "NoSuchKey", "500"},
        {200, -EAGAIN, "InternalError", "127.0.0.1"},
        {200, -EAGAIN, "NoSuchKey", "127.0.0.1"},
        {404, -EACCES, "NoSuchBucket", "has no bucket 'bucket'"},
        {403, -EACCES, "InvalidAccessKeyId", "check the key's id"},
        {403, -EACCES, "AccessDenied", "grant them s3:"},
        {400, -EACCES, "ExpiredToken", "have expired; run the command again"},
        {403, -EACCES, "RequestTimeTooSkewed", "set the clock"},
        {400, -EACCES, "InvalidArgument", "names the server's S3 port"},
    };
    struct dfs_remote *remote = mock_open(S3_BUCKET_URL);
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        for (int call = 0; call < 4; call++)
            mock_fault(refusals[i].status, refusals[i].code);
        int err = refusals[i].err;
        assert_fails(put_text(remote, "k", "x", DFS_PUT_IF_ABSENT), err, refusals[i].words);
        assert_fails(get_text(remote, "k", 0, 20), err, refusals[i].words);
        assert_fails(list_page(remote, "", NULL, 5), err, refusals[i].words);
        assert_fails(remote->ops->remove(remote, "k", &last_error), err, refusals[i].words);
    }
}

static void only_the_store_itself_says_that_a_key_is_absent_or_taken(void **state)
{
    (void)state;
    struct dfs_remote *remote = mock_open(S3_BUCKET_URL);
    static const char *const others[] = {"", "<html>Not found</html>", "<Error><Code>NoSuchKey</Code>"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        mock_reply(404, "", others[i]);
        assert_gives(get_text(remote, "k", 0, 9), -EAGAIN);
        mock_reply(404, "", others[i]);
        assert_gives(remote->ops->remove(remote, "k", NULL), -EAGAIN);
    }
    for (int call = 0; call < 4; call++)
        mock_fault(404, "NoSuchKey");
    assert_gives(get_text(remote, "k", 0, 9), -ENOENT);
    assert_gives(remote->ops->remove(remote, "k", NULL), 0);
    assert_gives(list_page(remote, "", NULL, 5), -EAGAIN);
    assert_gives(put_text(remote, "k", "x", DFS_PUT_ANYWAY), -EAGAIN);

    mock_fault(412, "PreconditionFailed");
    assert_gives(put_text(remote, "k", "x", DFS_PUT_IF_ABSENT), -EEXIST);
    mock_fault(412, "PreconditionFailed");
    assert_gives(put_text(remote, "k", "x", DFS_PUT_ANYWAY), -EACCES);
    mock_fault(501, "NotImplemented");
    assert_fails(put_text(remote, "k", "x", DFS_PUT_IF_ABSENT), -ENOTSUP,
                 "does not support conditional writes");
    mock_reply(200, "", "<html>Log in to this network</html>");
    assert_fails(put_text(remote, "k", "x", DFS_PUT_ANYWAY), -EAGAIN, "a reply that is not valid S3");
}

static void a_wrong_region_or_clock_is_named_and_no_redirect_is_followed(void **state)
{
    (void)state;
    struct dfs_remote *remote = mock_open(S3_BUCKET_URL);
    mock_reply(301, "x-amz-bucket-region: eu-west-2\r\n", "");
    assert_fails(get_text(remote, "k", 0, 9), -EACCES, "not us-east-1; set AWS_REGION=eu-west-2");
    mock_reply(307, "Location: /elsewhere\r\n", "");
    assert_fails(put_text(remote, "k", "x", DFS_PUT_ANYWAY), -EACCES, "redirects are not followed");
    mock_reply(400, "", "<Error><Code>AuthorizationHeaderMalformed</Code><Region>moon-1</Region></Error>");
    assert_fails(list_page(remote, "", NULL, 5), -EACCES, "set AWS_REGION=moon-1");
    mock_reply(403, "Date: Sat, 01 Jan 2000 00:00:00 GMT\r\n",
               "<Error><Code>RequestTimeTooSkewed</Code></Error>");
    assert_fails(list_page(remote, "", NULL, 5), -EACCES, "minutes ahead of that of 127.0.0.1");
    assert_int_equal(mock_request_count(), 4);
}

static void a_secret_that_the_store_quotes_is_not_repeated(void **state)
{
    (void)state;
    setenv("AWS_SESSION_TOKEN", "a-made-up-token", 1);
    struct dfs_remote *remote = mock_open(S3_BUCKET_URL);
    mock_reply(400, "", "<Error><Code>Odd</Code><Message>Bad header: a-made-up-to...</Message></Error>");
    assert_fails(get_text(remote, "k", 0, 9), -EACCES, "(400 Odd)");
    assert_sent("x-amz-security-token: a-made-up-token\r\n");
}

static void a_read_is_short_only_where_the_object_ends(void **state)
{
    (void)state;
    static const struct {
        int status, off, result;
        const char *headers, *body;
    } reads[] = {
        {206, 2, 4, "Content-Range: bytes 2-5/10\r\n", "2345"},
        {200, 2, 4, "Content-Range: bytes 2-5/10\r\n", "2345"},
        {206, 2, 2, "Content-Range: bytes 2-3/4\r\n", "23"},
        {200, 0, 2, "ETag: \"1\"\r\n", "01"},
        {200, 0, 4, "ETag: \"1\"\r\n", "0123456789"},
        {416, 2, 0, "Content-Range: bytes */2\r\n", ""},
        {416, 2, -EAGAIN, "Content-Range: bytes */3\r\n", ""},
        {206, 2, -EAGAIN, "Content-Range: bytes 0-3/10\r\n", "0123"},
        {206, 2, -EAGAIN, "Content-Range: bytes 2-3/10\r\n", "23"},
        {206, 2, -EAGAIN, "Content-Range: bytes 2-5/10\r\n", "23"},
        {206, 2, -EAGAIN, "Content-Range: bytes 2-5/10\r\n", "23456"},
        {206, 2, -EAGAIN, "Content-Range: bytes 2-9/10\r\n", "23456789"},
        {206, 2, -EAGAIN, "Content-Range: bytes 2-3/*\r\n", "23"},
        {206, 2, -EAGAIN, "Content-Range: nonsense\r\n", "2345"},
        {206, 0, -EAGAIN, "ETag: \"1\"\r\n", "01"},
        {200, 2, -EAGAIN, "ETag: \"1\"\r\n", "0123"},
        {200, 0, -EAGAIN, "", ""},
    };
    struct dfs_remote *remote = mock_open(S3_BUCKET_URL);
    for (size_t i = 0; i < sizeof reads / sizeof *reads; i++) {
        mock_reply(reads[i].status, reads[i].headers, reads[i].body);
        assert_gives(get_text(remote, "k", reads[i].off, 4), reads[i].result);
        assert_memory_equal(last_text, &"0123456789"[reads[i].off], strlen(last_text));
    }
    assert_sent("range: bytes=0-3\r\n");
    static const char *const cut[] = {
        "HTTP/1.1 206 Part\r\nContent-Range: bytes 0-3/9\r\nContent-Length: 4\r\n\r\n01",
        "HTTP/1.1 206 Part\r\nContent-Range: bytes 0-3/9\r\n\r\n01",
        "HTTP/1.1 200 OK\r\nETag: \"1\"\r\n\r\n01",
        "HTTP/1.1 200 OK\r\nETag: \"1\"\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n01\r\n",
        "HTTP/1.1 200 OK\r\nETag: \"1\"\r\n",
        "not HTTP\r\n",
    };
    for (size_t i = 0; i < sizeof cut / sizeof *cut; i++) {
        mock_reply_and_close(cut[i]);
        assert_fails(get_text(remote, "k", 0, 4), -EAGAIN, "127.0.0.1");
    }
}

/* A second PUT would find the first one's object, and report it as somebody else's. */
static void a_put_whose_reply_is_lost_is_not_sent_again(void **state)
{
    (void)state;
    struct dfs_remote *remote = mock_open(S3_BUCKET_URL);
    for (unsigned len = 0; len < 2; len++) {
        mock_reply(200, "", "");
        assert_gives(put_text(remote, "first", "x", DFS_PUT_IF_ABSENT), 0);
        mock_reply_and_close("");
        assert_fails(put_text(remote, "k", len ? "x" : "", DFS_PUT_IF_ABSENT), -EAGAIN,
                     "closed the connection");
        assert_int_equal(mock_request_count(), 2 * len + 2);
    }
}

static void a_silent_server_is_given_up(void **state)
{
    (void)state;
    atomic_bool cancelled = false;
    struct dfs_http *http;
    struct dfs_http_reply reply;
    struct dfs_http_request request = {.method = "GET", .url = getenv("AWS_ENDPOINT_URL")};
    assert_int_equal(dfs_http_open(&http, &(struct dfs_http_options){"mock", "", 1, &cancelled}), 0);
    mock_silence();
    assert_fails(dfs_http_send(&reply, http, &request, &last_error), -EAGAIN, "has not answered for 1 s");
    dfs_http_free(http);
}

static void a_listing_goes_on_past_short_and_empty_pages(void **state)
{
    (void)state;
    struct dfs_remote *remote = mock_open("s3://bucket/p");
    mock_reply(200, DATE, " \n<?xml version=\"1.0\"?>" PAGE(MORE("t") ENTRY("p/a")));
    assert_gives(list_page(remote, "", NULL, 5), 1);
    assert_string_equal(last_keys, "a");
    assert_int_equal(last_page[0].size, 7);
    assert_int_equal(last_page[0].age_ms, 8750);

    mock_reply(200, DATE, PAGE(MORE("one")));
    mock_reply(200, DATE, PAGE(MORE("t+/=")));
    mock_reply(
        200, DATE,
        PAGE(ENTRY_AT("p%2Fb+%2B", "2024-05-06T07:08:09.900Z") LAST "<EncodingType>url</EncodingType>"));
    assert_gives(list_page(remote, "", "a", 5), 0);
    assert_sent("?continuation-token=t%2B%2F%3D&");
    assert_string_equal(last_keys, "b +");
    assert_int_equal(last_page[0].age_ms, 0);

    mock_reply(200, "", PAGE(ENTRY("p/c") ENTRY("p/a+") ENTRY("p/b") LAST));
    assert_gives(list_page(remote, "", NULL, 2), 1);
    assert_string_equal(last_keys, "a+ b");
    assert_int_equal(last_page[0].age_ms, 0);
}

static void a_listing_passes_a_folder_mark_and_a_key_that_was_cut_short(void **state)
{
    (void)state;
    struct dfs_remote *remote = mock_open("s3://bucket/p");
    mock_reply(200, DATE, PAGE(ENTRY("p/") MORE("t")));
    mock_reply(200, DATE, PAGE(ENTRY("p/" SIXTY "abcdef") MORE("u")));
    assert_gives(list_page(remote, "", NULL, 1), 1);
    assert_string_equal(last_keys, SIXTY "abc");
    mock_reply(200, DATE, PAGE(ENTRY("p/" SIXTY "abcdef") MORE("u")));
    mock_reply(200, DATE, PAGE(ENTRY("p/z") LAST));
    assert_gives(list_page(remote, "", SIXTY "abc", 1), 0);
    assert_string_equal(last_keys, "z");
}

static void a_broken_listing_gives_no_objects(void **state)
{
    (void)state;
    static const char *const pages[] = {
        "",
        "<html><body>Welcome</body></html>",
        "<ListBucketResult>" LAST ENTRY("p/a"),
        "<ListAllMyBucketsResult>" LAST "</ListAllMyBucketsResult>",
        "<!DOCTYPE a [<!ENTITY b \"c\">]>" PAGE(LAST),
        PAGE(ENTRY("p/a")),
        PAGE(ENTRY("p/a") "<IsTruncated>perhaps</IsTruncated>"),
        PAGE(ENTRY("p/a") ENTRY("q/b") LAST),
        PAGE(ENTRY_AT("p/a", "yesterday") LAST),
        PAGE("<Contents><Key>p/a</Key><LastModified>2024-05-06T07:08:00Z</LastModified></Contents>" LAST),
        PAGE("<IsTruncated>true</IsTruncated>"),
    };
    struct dfs_remote *remote = mock_open("s3://bucket/p");
    for (size_t i = 0; i < sizeof pages / sizeof *pages; i++) {
        mock_reply(200, DATE, pages[i]);
        assert_fails(list_page(remote, "", NULL, 5), -EAGAIN, "listing");
    }
    mock_reply(200, DATE, PAGE(MORE("same")));
    mock_reply(200, DATE, PAGE(MORE("same")));
    assert_fails(list_page(remote, "", NULL, 5), -EAGAIN, "does not advance");
    mock_reply(200, DATE, PAGE(ENTRY("p/b") ENTRY("p/a") MORE("t")));
    assert_fails(list_page(remote, "", NULL, 5), -EACCES, "in the order of their keys");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_signature_is_the_published_one),
        mock_test(requests_are_signed_and_share_a_connection),
        mock_test(each_refusal_means_the_same_to_every_call),
        mock_test(only_the_store_itself_says_that_a_key_is_absent_or_taken),
        mock_test(a_wrong_region_or_clock_is_named_and_no_redirect_is_followed),
        mock_test(a_secret_that_the_store_quotes_is_not_repeated),
        mock_test(a_read_is_short_only_where_the_object_ends),
        mock_test(a_put_whose_reply_is_lost_is_not_sent_again),
        mock_test(a_silent_server_is_given_up),
        mock_test(a_listing_goes_on_past_short_and_empty_pages),
        mock_test(a_listing_passes_a_folder_mark_and_a_key_that_was_cut_short),
        mock_test(a_broken_listing_gives_no_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
