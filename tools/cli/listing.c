#include "tools/cli/listing.h"

#include <inttypes.h>
#include <time.h>

enum { DATE_LEN = 32 };

static void format_date(char text[static DATE_LEN], uint64_t seconds)
{
    time_t when = (time_t)seconds;
    struct tm fields;
    if (!gmtime_r(&when, &fields) || !strftime(text, DATE_LEN, "%Y-%m-%d %H:%M UTC", &fields))
        snprintf(text, DATE_LEN, "unknown");
}

void dfs_listing_print_slots(FILE *out, const struct dfs_header *header)
{
    fprintf(out, "Slot  Kind          Created               Argon2id\n");
    for (unsigned i = 0; i < DFS_SLOTS; i++) {
        const struct dfs_slot *slot = &header->slots[i];
        if (slot->kind == DFS_SECRET_NONE)
            continue;
        char date[DATE_LEN];
        format_date(date, slot->created);
        fprintf(out, "%4u  %-12s  %-20s  %u MiB, %u %s\n", i, dfs_secret_kind_name(slot->kind), date,
                slot->cost.memory_mib, slot->cost.passes, slot->cost.passes == 1 ? "pass" : "passes");
    }
}

void dfs_listing_print(FILE *out, const struct dfs_headers *headers)
{
    const struct dfs_header *header = dfs_headers_best(headers);
    char id[DFS_ID_TEXT_LEN];
    dfs_id_format(id, header->id);
    fprintf(out, "Id:          %s\n", id);
    fprintf(out, "Format:      %d\n", DFS_FORMAT_VERSION);
    fprintf(out, "Cipher:      %s (%s)\n", header->cipher->name, header->cipher->protection);
    fprintf(out, "Chunk size:  %u KiB\n", header->chunk_size >> 10);
    fprintf(out, "Serial:      %" PRIu64 "\n", header->serial);
    for (unsigned i = 0; i < DFS_HEADER_COPIES; i++) {
        const struct dfs_header_copy *copy = &headers->copies[i];
        if (copy->state == DFS_COPY_UNREADABLE)
            fprintf(out, "Warning:     %s %s\n", copy->name, copy->why.text);
        else if (copy->state != DFS_COPY_GOOD)
            fprintf(out, "Warning:     %s is %s; dynafs-fsck --repair rewrites it\n", copy->name,
                    dfs_copy_state_name(copy->state));
    }
    fputc('\n', out);
    dfs_listing_print_slots(out, header);
}

json_t *dfs_listing_slots_json(const struct dfs_header *header)
{
    static const char *const kinds[] = {
        [DFS_SECRET_PASSWORD] = "password",
        [DFS_SECRET_KEYFILE] = "keyfile",
        [DFS_SECRET_RECOVERY] = "recovery",
    };
    json_t *slots = json_array();
    for (unsigned i = 0; i < DFS_SLOTS; i++) {
        const struct dfs_slot *slot = &header->slots[i];
        if (slot->kind == DFS_SECRET_NONE)
            continue;
        dfs_json_append(&slots,
                        DFS_JSON_OBJECT({"slot", dfs_json_u64(i)}, {"kind", dfs_json_text(kinds[slot->kind])},
                                        {"created", dfs_json_u64(slot->created)},
                                        {"memory_mib", dfs_json_u64(slot->cost.memory_mib)},
                                        {"passes", dfs_json_u64(slot->cost.passes)},
                                        {"lanes", dfs_json_u64(slot->cost.lanes)}));
    }
    return slots;
}

int dfs_listing_print_json(FILE *out, const struct dfs_headers *headers)
{
    const struct dfs_header *header = dfs_headers_best(headers);
    const struct dfs_header_copy *copies = headers->copies;
    char id[DFS_ID_TEXT_LEN];
    dfs_id_format(id, header->id);
    json_t *states = DFS_JSON_OBJECT({copies[0].name, dfs_json_text(dfs_copy_state_name(copies[0].state))},
                                     {copies[1].name, dfs_json_text(dfs_copy_state_name(copies[1].state))});
    return dfs_json_print(out, DFS_JSON_OBJECT({"id", dfs_json_text(id)},
                                               {"format", dfs_json_u64(DFS_FORMAT_VERSION)},
                                               {"cipher", dfs_json_text(header->cipher->name)},
                                               {"weak_cipher", json_boolean(header->cipher->weak)},
                                               {"chunk_size", dfs_json_u64(header->chunk_size)},
                                               {"serial", dfs_json_u64(header->serial)}, {"copies", states},
                                               {"slots", dfs_listing_slots_json(header)}));
}
