#include "fs/remote/listing.h"

#include <assert.h>
#include <stdlib.h>

/* A bucket with versions gives empty pages while it passes over deleted objects. */
enum { MAX_EMPTY_PAGES = 10000 };

/* The keys are asked for encoded, since XML cannot hold every character that somebody else's key may have. */
static char *make_query(const char *place, const struct dfs_list_query *query, const char *token)
{
    const char *after = query->after ? query->after : "";
    char *text = malloc(3 * (2 * strlen(place) + strlen(query->prefix) + strlen(after)) +
                        (token ? 3 * strlen(token) : 0) + 128);
    if (!text)
        return NULL;
    char *end = text;
    if (token)
        end = stpcpy(dfs_aws_encode(stpcpy(end, "continuation-token="), token, false), "&");
    end += sprintf(end, "encoding-type=url&list-type=2&max-keys=%u&prefix=", query->limit);
    end = dfs_aws_encode(dfs_aws_encode(end, place, false), query->prefix, false);
    if (*after && !token)
        dfs_aws_encode(dfs_aws_encode(stpcpy(end, "&start-after="), place, false), after, false);
    return text;
}

static int fetch_page(struct dfs_s3_page *page, int64_t *date_s, struct dfs_s3_client *client,
                      const struct dfs_list_query *query, const char *token, struct dfs_error *error)
{
    char *text = make_query(client->address.prefix, query, token);
    if (!text)
        return dfs_fail(error, -ENOMEM, "out of memory");
    struct dfs_http_reply reply;
    int err = dfs_s3_client_call(&reply, client, &(struct dfs_s3_call){DFS_S3_LIST, .query = text}, error);
    if (!err) {
        err = dfs_s3_page_parse(page, reply.text.items, reply.text.count);
        if (err == -ENOMEM)
            dfs_error_set(error, "out of memory");
        else if (err)
            err = dfs_s3_client_garbled(client, "an incomplete or malformed listing", error);
    }
    *date_s = reply.date_s;
    free(reply.text.items);
    free(text);
    return err;
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct dfs_s3_entry *)a)->key, ((const struct dfs_s3_entry *)b)->key);
}

/* The next page begins after this one's last key, so disorder in any page but the last would hide objects. */
static int put_in_order(struct dfs_s3_page *page, const struct dfs_s3_client *client, struct dfs_error *error)
{
    const struct dfs_s3_entry *entries = page->entries.items;
    for (size_t i = 1; page->truncated && i < page->entries.count; i++)
        if (by_key(&entries[i - 1], &entries[i]) > 0)
            return dfs_fail(error, -EACCES,
                            "%s does not list objects in the order of their keys; use a path that contains "
                            "nothing else, or another object store",
                            client->address.host);
    dfs_array_sort(&page->entries, sizeof *entries, by_key);
    return 0;
}

/* Returns whether more may follow, or an error. */
static int take_page(struct dfs_array *objects, const struct dfs_s3_page *page, int64_t date_s,
                     const struct dfs_s3_client *client, const struct dfs_list_query *query,
                     struct dfs_error *error)
{
    const struct dfs_s3_entry *entries = page->entries.items;
    size_t place_len = strlen(client->address.prefix), taken = 0;
    for (size_t i = 0; i < page->entries.count; i++) {
        if (strncmp(entries[i].key, client->address.prefix, place_len) != 0 ||
            strncmp(entries[i].key + place_len, query->prefix, strlen(query->prefix)) != 0)
            return dfs_s3_client_garbled(client, "a listing of other objects than were asked for", error);
        /* A reply without a date makes every object look new, which delays deleting and harms nothing. */
        int64_t age_ms = date_s < 0 ? 0 : date_s * 1000 - entries[i].modified_ms;
        struct dfs_listed_object object = {.size = entries[i].size, .age_ms = age_ms > 0 ? age_ms : 0};
        snprintf(object.key, sizeof object.key, "%s", entries[i].key + place_len);
        /* This passes over a key that the caller has already had cut short, and over the empty object with
         * which a web console marks the place as a folder. */
        if (strcmp(object.key, query->after ? query->after : "") <= 0)
            continue;
        if (taken++ == query->limit)
            return 1;
        if (dfs_array_push(objects, &object) != 0)
            return dfs_fail(error, -ENOMEM, "out of memory");
    }
    return page->truncated;
}

int dfs_s3_list(struct dfs_s3_client *client, struct dfs_array *objects, const struct dfs_list_query *query,
                struct dfs_error *error)
{
    assert(query->limit >= 1 && query->limit <= DFS_MAX_PAGE_OBJECTS);
    size_t before = objects->count;
    struct dfs_s3_page last = {0};
    int result = 1;
    for (unsigned pages = 0; result == 1 && objects->count == before; pages++) {
        struct dfs_s3_page page = {0};
        int64_t date_s;
        result = fetch_page(&page, &date_s, client, query, last.next_token, error);
        if (!result)
            result = put_in_order(&page, client, error);
        if (!result)
            result = take_page(objects, &page, date_s, client, query, error);
        bool leads_on =
            page.next_token && !(last.next_token && strcmp(page.next_token, last.next_token) == 0);
        if (result == 1 && objects->count == before && (!leads_on || pages == MAX_EMPTY_PAGES))
            result = dfs_s3_client_garbled(client, "a listing that does not advance", error);
        dfs_s3_page_free(&last);
        last = page;
    }
    dfs_s3_page_free(&last);
    if (result < 0)
        objects->count = before;
    return result;
}
