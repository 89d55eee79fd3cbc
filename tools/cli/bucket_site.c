#include "tools/cli/bucket_site.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <unistd.h>

#include "fs/base/text.h"

enum { DIGEST_LEN = 8, MAX_SHOWN_LEN = 48 };

static void digest(char hex[static 2 * DIGEST_LEN + 1], const char *text)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    SHA256((const uint8_t *)text, strlen(text), hash);
    dfs_text_hex(hex, hash, DIGEST_LEN);
}

/* A laptop's name may change with its network, and it must still find its cache after a crash. The id is
 * hashed because machine-id(5) asks that it stay private. */
static void identify_machine(struct dfs_site *site)
{
    char id[HOST_NAME_MAX + 1] = "", text[sizeof id + sizeof "dynafs "];
    FILE *file = fopen("/etc/machine-id", "re");
    bool known = file && fgets(id, sizeof id, file) && strspn(id, "0123456789abcdef") == 32;
    if (file)
        fclose(file);
    if (!known)
        gethostname(id, sizeof id - 1);
    snprintf(text, sizeof text, "dynafs %.*s", (int)strcspn(id, "\n"), id);
    digest(site->machine, text);
}

static void make_name(struct dfs_site *site)
{
    char text[sizeof *site], hash[2 * DIGEST_LEN + 1];
    snprintf(text, sizeof text, "%s\n%s\n%s", site->machine, site->url.text, site->endpoint);
    digest(hash, text);
    const char *shown = site->url.text + strlen(DFS_S3_SCHEME);
    size_t len = strlen(shown);
    snprintf(site->name, sizeof site->name, "%.*s-%s", MAX_SHOWN_LEN,
             len > MAX_SHOWN_LEN ? shown + len - MAX_SHOWN_LEN : shown, hash);
    for (char *letter = site->name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? *letter : '-';
}

int dfs_site_open(struct dfs_site *site, struct dfs_remote **remote, const char *url, struct dfs_error *error)
{
    int err = dfs_s3_url_parse(&site->url, url, error);
    if (err || (err = dfs_s3_open(remote, &site->url, error)))
        return err;
    snprintf(site->endpoint, sizeof site->endpoint, "%s", dfs_s3_endpoint(*remote));
    identify_machine(site);
    make_name(site);
    return 0;
}

struct dfs_address dfs_site_address(const struct dfs_site *site)
{
    struct dfs_address address;
    snprintf(address.text, sizeof address.text, "%s\n%s", site->url.text, site->endpoint);
    return address;
}
