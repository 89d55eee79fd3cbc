#include "fs/header/exchange.h"

#include <errno.h>
#include <string.h>

void dfs_header_report_make(struct dfs_header_report *report, const struct dfs_headers *headers,
                            bool writable)
{
    *report = (struct dfs_header_report){.best = headers->best, .writable = writable};
    memcpy(report->bytes, headers->copies[headers->best].bytes, DFS_HEADER_LEN);
    for (unsigned i = 0; i < DFS_HEADER_COPIES; i++) {
        const struct dfs_header_copy *copy = &headers->copies[i];
        report->states[i] = copy->state;
        report->errnos[i] = -copy->err;
        memcpy(report->why[i], copy->why.text, strnlen(copy->why.text, sizeof report->why[i]));
    }
}

int dfs_header_report_read(struct dfs_headers *headers, const struct dfs_header_report *report,
                           struct dfs_error *error)
{
    *headers = (struct dfs_headers){.best = report->best != 0, .slot = -1};
    for (unsigned i = 0; i < DFS_HEADER_COPIES; i++) {
        struct dfs_header_copy *copy = &headers->copies[i];
        if (report->states[i] > DFS_COPY_MISSING ||
            dfs_header_parse(&copy->header, report->bytes, DFS_HEADER_LEN, NULL))
            return dfs_fail(error, -EPROTO,
                            "the daemon sent a header that this version cannot read; unmount, and try again");
        copy->name = dfs_header_names[i];
        copy->state = report->states[i];
        copy->err = -report->errnos[i];
        memcpy(copy->why.text, report->why[i], sizeof report->why[i]);
        memcpy(copy->bytes, report->bytes, DFS_HEADER_LEN);
    }
    return 0;
}

int dfs_header_offer_make(struct dfs_header_offer *offer, const struct dfs_headers *headers, int index,
                          const struct dfs_slot *slot, const struct dfs_master_key *master,
                          struct dfs_error *error)
{
    struct dfs_header next = *dfs_headers_best(headers);
    next.slots[index] = *slot;
    next.serial++;
    memcpy(offer->base, headers->copies[headers->best].bytes, DFS_HEADER_LEN);
    int err = dfs_header_encode(offer->next, &next, master);
    return err ? dfs_fail(error, err, "OpenSSL failed to authenticate the header") : 0;
}

/* Only someone who has unlocked the volume can authenticate a header, so a valid offer proves that. It must
 * also have the very next serial, or anyone could offer a header from a backup. */
int dfs_header_offer_take(struct dfs_storage *storage, const struct dfs_header_offer *offer,
                          const struct dfs_master_key *master, struct dfs_error *error)
{
    struct dfs_headers headers;
    int err = dfs_headers_read(&headers, storage, error);
    if (err || (err = dfs_headers_authenticate(&headers, master, error)))
        return err;
    if (memcmp(offer->base, headers.copies[headers.best].bytes, DFS_HEADER_LEN) != 0)
        return dfs_fail(error, DFS_HEADER_CHANGED, "another command has changed the keys meanwhile");
    struct dfs_header next = *dfs_headers_best(&headers), offered;
    if (dfs_header_verify(offer->next, master) ||
        dfs_header_parse(&offered, offer->next, DFS_HEADER_LEN, NULL) || offered.serial != next.serial + 1)
        return dfs_fail(error, -EKEYREJECTED, "the change was not made with a current key of this volume");
    memcpy(next.slots, offered.slots, sizeof next.slots);
    return dfs_headers_replace(&headers, storage, &next, master, error);
}
