#include "fs/remote/replies.h"

#include <ctype.h>
#include <errno.h>
#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/remote/sign.h"

/* Calls `take` at the end of each element, with its path, such as "/Error/Code", and the text before that. */
struct walk {
    int (*take)(void *context, const char *path, const char *text);
    void *context;
    XML_Parser parser;
    int err;
    char path[512];
    struct dfs_array text;
};

static void stop(struct walk *walk, int err)
{
    if (err && !walk->err) {
        walk->err = err;
        XML_StopParser(walk->parser, XML_FALSE);
    }
}

static void enter(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct walk *walk = context;
    size_t len = strlen(walk->path);
    walk->text.count = 0;
    if (len + strlen(name) + sizeof "/" > sizeof walk->path)
        stop(walk, -EBADMSG);
    else
        stpcpy(stpcpy(walk->path + len, "/"), name);
}

static void add_text(void *context, const char *text, int len)
{
    struct walk *walk = context;
    stop(walk, dfs_array_append(&walk->text, text, len, 1));
}

static void leave(void *context, const char *name)
{
    struct walk *walk = context;
    add_text(walk, "", 1);
    if (walk->err)
        return;
    stop(walk, walk->take(walk->context, walk->path, walk->text.items));
    walk->path[strlen(walk->path) - strlen(name) - 1] = '\0';
    walk->text.count = 0;
}

/* S3 sends no document type, and one could define entities that expand without bound. */
static void refuse_type(void *context, const char *name, const char *system, const char *public, int inner)
{
    (void)name, (void)system, (void)public, (void)inner;
    stop(context, -EBADMSG);
}

static int walk_document(struct walk *walk, const char *text, size_t len)
{
    /* A store that is slow to answer may first send spaces, to keep the connection alive. */
    for (; len && isspace((unsigned char)*text); len--)
        text++;
    if (!len)
        return -EBADMSG;
    walk->parser = XML_ParserCreate(NULL);
    if (!walk->parser)
        return -ENOMEM;
    XML_SetUserData(walk->parser, walk);
    XML_SetElementHandler(walk->parser, enter, leave);
    XML_SetCharacterDataHandler(walk->parser, add_text);
    XML_SetStartDoctypeDeclHandler(walk->parser, refuse_type);
    if (XML_Parse(walk->parser, text, (int)len, XML_TRUE) != XML_STATUS_OK && !walk->err)
        walk->err = -EBADMSG;
    XML_ParserFree(walk->parser);
    free(walk->text.items);
    return walk->err;
}

static int take_fault(void *context, const char *path, const char *text)
{
    struct dfs_s3_fault *fault = context;
    if (strcmp(path, "/Error/Code") == 0)
        snprintf(fault->code, sizeof fault->code, "%s", text);
    else if (strcmp(path, "/Error/Message") == 0)
        snprintf(fault->message, sizeof fault->message, "%s", text);
    else if (strcmp(path, "/Error/Region") == 0)
        snprintf(fault->region, sizeof fault->region, "%s", text);
    return 0;
}

void dfs_s3_fault_parse(struct dfs_s3_fault *fault, const char *text, size_t len)
{
    struct dfs_s3_fault found = {0};
    struct walk walk = {.take = take_fault, .context = &found};
    *fault = walk_document(&walk, text, len) == 0 ? found : (struct dfs_s3_fault){0};
}

struct listing {
    struct dfs_s3_page *page;
    struct dfs_s3_entry entry;
    bool has_size, has_time, has_end, encoded;
};

static int replace(char **out, const char *text)
{
    free(*out);
    *out = strdup(text);
    return *out ? 0 : -ENOMEM;
}

static int end_entry(struct listing *listing)
{
    if (!listing->entry.key || !listing->has_size || !listing->has_time)
        return -EBADMSG;
    if (dfs_array_push(&listing->page->entries, &listing->entry) != 0)
        return -ENOMEM;
    listing->entry.key = NULL;
    listing->has_size = listing->has_time = false;
    return 0;
}

static int take_listing(void *context, const char *path, const char *text)
{
    static const char root[] = "/ListBucketResult";
    struct listing *listing = context;
    if (strncmp(path, root, strlen(root)) != 0)
        return -EBADMSG;
    path += strlen(root);
    if (strcmp(path, "/Contents") == 0)
        return end_entry(listing);
    if (strcmp(path, "/Contents/Key") == 0)
        return replace(&listing->entry.key, text);
    if (strcmp(path, "/NextContinuationToken") == 0 && *text)
        return replace(&listing->page->next_token, text);
    if (strcmp(path, "/Contents/Size") == 0) {
        listing->has_size = *text && strlen(text) < 20 && !text[strspn(text, "0123456789")];
        listing->entry.size = strtoull(text, NULL, 10);
    } else if (strcmp(path, "/Contents/LastModified") == 0) {
        listing->has_time = dfs_aws_parse_time(&listing->entry.modified_ms, text);
    } else if (strcmp(path, "/IsTruncated") == 0) {
        listing->page->truncated = strcmp(text, "true") == 0;
        listing->has_end = listing->page->truncated || strcmp(text, "false") == 0;
    } else if (strcmp(path, "/EncodingType") == 0) {
        listing->encoded = strcmp(text, "url") == 0;
    }
    return 0;
}

/* S3 encodes keys as a form's fields are, with '+' for a space. */
static void decode(char *text)
{
    char *out = text;
    for (; *text; text++) {
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *out++ = (char)strtoul((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *out++ = (char)(*text == '+' ? ' ' : *text);
        }
    }
    *out = '\0';
}

int dfs_s3_page_parse(struct dfs_s3_page *page, const char *text, size_t len)
{
    *page = (struct dfs_s3_page){0};
    struct listing listing = {.page = page};
    struct walk walk = {.take = take_listing, .context = &listing};
    int err = walk_document(&walk, text, len);
    free(listing.entry.key);
    struct dfs_s3_entry *entries = page->entries.items;
    for (size_t i = 0; listing.encoded && i < page->entries.count; i++)
        decode(entries[i].key);
    return err || listing.has_end ? err : -EBADMSG;
}

void dfs_s3_page_free(struct dfs_s3_page *page)
{
    struct dfs_s3_entry *entries = page->entries.items;
    for (size_t i = 0; i < page->entries.count; i++)
        free(entries[i].key);
    free(entries);
    free(page->next_token);
    *page = (struct dfs_s3_page){0};
}
