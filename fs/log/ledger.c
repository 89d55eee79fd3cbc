#include "fs/log/ledger.h"

#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/log/ballast.h"
#include "fs/log/segment.h"
#include "kernels/bytes.h"

/* Looking costs a round trip on a network. The ballast covers what others take between two looks. */
#define LOOK_EVERY_NS (250 * DFS_MS)
#define MIN_LOOK_EVERY_LEN (4 * DFS_MIB)
/* For the heads, a checkpoint's map, and the backing filesystem's own records. */
#define COMMIT_OVERHEAD (128 * UINT64_C(1024))
#define NO_CEILING UINT64_MAX

enum {
    /* A full volume keeps this fraction of its files' size for dead bytes, without which the cleaner would
     * gain nothing. It also covers the rows that overwrites add by splitting extents. */
    SLACK_DIVISOR = 10,
    /* The meta log holds each page twice. Moving a page changes the map too, so cleaning gains only from
     * segments that are well dead, and in a log of twice the live size some always are. */
    META_PER_STORE = 4,
    /* Tags and extents take up to 1/75 of the data: four times in the meta log, and twice in a commit. */
    STORE_DIVISOR = 12,
    /* Freed room goes into ballast early, before another program takes it, but a commit must still fit. */
    REFILL_PIECES = 3,
    MAX_REFILL_PIECES = 2 * DFS_BALLAST_PIECES,
    /* Twice what a small file takes in the store, which is the dead pages' share of META_PER_STORE. */
    EXTRA_PER_INODE = 600,
    CACHE_SCALE = 4,
};

struct dfs_ledger {
    struct dfs_ballast ballast;
    uint64_t segment_len, mapped_len; /* Kept for the cleaner, and for stores through mappings. */
    uint64_t data_segment, max_commit;

    pthread_mutex_t lock; /* Guards the rest. No I/O is done, and no other lock taken, under it. */
    struct dfs_holdings holdings;
    struct dfs_claim claimed;
    struct dfs_space disk; /* At the last look, when the volume took `occupied_then`. */
    uint64_t occupied_then, looked_ns, claimed_since;
    uint64_t ceiling; /* What the volume took when the disk last said ENOSPC. */
};

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a - dfs_min(a, b);
}

static uint64_t whole_ballast(const struct dfs_ledger *ledger)
{
    return DFS_BALLAST_PIECES * ledger->ballast.piece_len;
}

/* The ballast that a class must leave alone. */
static uint64_t ballast_kept(const struct dfs_ledger *ledger, enum dfs_class who)
{
    static const unsigned quarters[DFS_CLASSES] = {[DFS_FOR_USERS] = 4,
                                                   [DFS_FOR_MAPPED] = 4,
                                                   [DFS_FOR_CLEANER] = 4,
                                                   [DFS_FOR_URGENT] = 2,
                                                   [DFS_FOR_DELETING] = 1};
    return whole_ballast(ledger) * quarters[who] / 4;
}

/* How much extra ballast the volume should have. When small files are deleted in random order, a few pages
 * die in every meta segment, and cleaning gains nothing until the meta log is META_PER_STORE times the size
 * of the store. Users' growth leaves room for that, and the extra ballast keeps other programs from taking
 * it. A store that is mostly tags needs none, since its files are large. */
static uint64_t extra_wanted(const struct dfs_holdings *holdings)
{
    return dfs_min(EXTRA_PER_INODE * holdings->inodes,
                   minus(META_PER_STORE * holdings->store, holdings->meta));
}

static uint64_t occupied(const struct dfs_ledger *ledger)
{
    return ledger->holdings.data + ledger->holdings.meta + dfs_ballast_held(&ledger->ballast);
}

/* What the volume could take in all. Its own appends and deletions do not change that. */
static uint64_t capacity(const struct dfs_ledger *ledger, bool with_reserve)
{
    uint64_t reserve = with_reserve ? ledger->disk.reserve : 0;
    return dfs_min(ledger->occupied_then + ledger->disk.free + reserve, ledger->ceiling);
}

static struct dfs_room room_of(const struct dfs_ledger *ledger)
{
    const struct dfs_holdings *holdings = &ledger->holdings;
    uint64_t commit_len = 2 * dfs_min(holdings->store, ledger->max_commit) + COMMIT_OVERHEAD;
    const uint64_t kept[DFS_CLASSES] = {
        [DFS_FOR_USERS] = commit_len + ledger->segment_len + ledger->mapped_len,
        [DFS_FOR_MAPPED] = commit_len + ledger->segment_len,
        [DFS_FOR_CLEANER] = commit_len,
        [DFS_FOR_DELETING] = 2 * COMMIT_OVERHEAD,
    };
    struct dfs_room room = {.total = ledger->disk.total,
                            .ballast = dfs_ballast_held(&ledger->ballast),
                            .buffer = dfs_ballast_fixed(&ledger->ballast) / 2};
    for (enum dfs_class who = 0; who < DFS_CLASSES; who++)
        room.now[who] = minus(capacity(ledger, who >= DFS_FOR_CLEANER), holdings->data + holdings->meta +
                                                                            ledger->claimed.len + kept[who] +
                                                                            ballast_kept(ledger, who));
    /* Deleting a file that a snapshot holds frees nothing, so it must not change the figures either. */
    uint64_t kept_bytes = holdings->live + holdings->pinned;
    uint64_t needed = kept_bytes + kept_bytes / SLACK_DIVISOR + META_PER_STORE * holdings->store +
                      kept[DFS_FOR_USERS] + whole_ballast(ledger);
    double cost_per_byte = 1 + 1.0 / SLACK_DIVISOR + 1.0 / STORE_DIVISOR;
    room.growth = minus((uint64_t)((double)minus(capacity(ledger, false), needed) / cost_per_byte),
                        ledger->claimed.growth);
    room.offer = minus(room.growth, room.growth / 256 + 2 * COMMIT_OVERHEAD);
    /* A commit is written twice, and must leave room for the next one and for cleaning. */
    room.commit = dfs_min(ledger->max_commit, room.now[DFS_FOR_COMMIT] / 8);
    /* Every commit rewrites a dozen pages however little has changed, so a full disk cannot afford early
     * ones. */
    room.early = dfs_min(ledger->max_commit / 2, room.commit);
    /* A cache cannot drop a file that is open, and a segment's stays open until the next commit. */
    room.closed = ledger->disk.cache / 8;
    /* Deleting a file as large as two segments frees at least one whole segment. So the very last of the room
     * is kept for deleting such files. */
    room.large = 2 * ledger->data_segment;
    if (room.now[DFS_FOR_COMMIT] > ballast_kept(ledger, DFS_FOR_DELETING) / 2)
        room.large = dfs_min(room.large, DFS_MIB);
    room.tight = room.now[DFS_FOR_USERS] < dfs_max(ledger->segment_len, DFS_MIB);
    return room;
}

static uint64_t piece_len_for(uint64_t total)
{
    return dfs_min(4 * DFS_MIB, total / 128);
}

/* On a small disk, all that is kept from users must still be a small part of it. */
static void choose_sizes(struct dfs_sizes *sizes, uint64_t total)
{
    if (!sizes->data_segment)
        sizes->data_segment = dfs_min(32 * DFS_MIB, total / 64);
    if (!sizes->meta_segment)
        sizes->meta_segment = dfs_min(8 * DFS_MIB, total / 256);
    if (!sizes->ballast_piece)
        sizes->ballast_piece = piece_len_for(total);
}

int dfs_ledger_new(struct dfs_ledger **out, struct dfs_sizes *sizes, struct dfs_storage *storage)
{
    struct dfs_space disk;
    int err = storage->ops->space(storage, &disk);
    if (err)
        return err;
    struct dfs_ledger *ledger = calloc(1, sizeof *ledger);
    if (!ledger)
        return -ENOMEM;
    /* Open segments, a commit and the ballast must fit in a cache, and leave half of it free. */
    uint64_t scale = disk.cache ? dfs_min(disk.total, CACHE_SCALE * disk.cache) : disk.total;
    choose_sizes(sizes, scale);
    /* A cache holds only a part of the meta log, so it has no extra ballast. */
    dfs_ballast_init(&ledger->ballast, storage, sizes->ballast_piece, disk.cache ? 0 : piece_len_for(scale));
    pthread_mutex_init(&ledger->lock, NULL);
    ledger->data_segment = sizes->data_segment;
    /* A segment passes its size by up to one append. */
    ledger->segment_len = sizes->data_segment + dfs_min(sizes->data_segment, DFS_MIB);
    ledger->mapped_len = dfs_min(64 * DFS_MIB, disk.total / 64);
    ledger->max_commit = dfs_min(DFS_MAX_COMMIT_LEN, scale / 128);
    ledger->disk = disk;
    ledger->ceiling = NO_CEILING;
    *out = ledger;
    return 0;
}

void dfs_ledger_free(struct dfs_ledger *ledger)
{
    if (!ledger)
        return;
    dfs_ballast_destroy(&ledger->ballast);
    pthread_mutex_destroy(&ledger->lock);
    free(ledger);
}

void dfs_ledger_update(struct dfs_ledger *ledger, const struct dfs_holdings *holdings)
{
    pthread_mutex_lock(&ledger->lock);
    /* The volume has shrunk. If we looked at the disk after the files were deleted but before this call,
     * their room was counted both as free and as the volume's. So the next claim must look again. */
    if (holdings->data < ledger->holdings.data || holdings->meta < ledger->holdings.meta)
        ledger->looked_ns = 0;
    ledger->holdings = *holdings;
    pthread_mutex_unlock(&ledger->lock);
}

struct dfs_room dfs_ledger_room(struct dfs_ledger *ledger)
{
    pthread_mutex_lock(&ledger->lock);
    struct dfs_room room = room_of(ledger);
    pthread_mutex_unlock(&ledger->lock);
    return room;
}

static void add_claim(struct dfs_ledger *ledger, const struct dfs_claim *claim)
{
    ledger->claimed.len += claim->len;
    ledger->claimed.growth += claim->growth;
    ledger->claimed_since += claim->len;
}

void dfs_ledger_take(struct dfs_ledger *ledger, const struct dfs_claim *claim)
{
    pthread_mutex_lock(&ledger->lock);
    add_claim(ledger, claim);
    pthread_mutex_unlock(&ledger->lock);
}

int dfs_ledger_reserve(struct dfs_ledger *ledger, const struct dfs_claim *claim)
{
    pthread_mutex_lock(&ledger->lock);
    struct dfs_room room = room_of(ledger);
    int err = 0;
    if (dfs_now_ns() - ledger->looked_ns > LOOK_EVERY_NS ||
        ledger->claimed_since > dfs_max(MIN_LOOK_EVERY_LEN, room.now[DFS_FOR_USERS] / 16))
        err = -EAGAIN;
    /* Only users' growth must fit for good. A store through a mapping cannot be refused without losing it, so
     * it may use the slack that is meant for cleaning. */
    else if (room.now[claim->who] <= claim->len ||
             (claim->who == DFS_FOR_USERS && room.growth < claim->growth))
        err = -ENOSPC;
    if (!err)
        add_claim(ledger, claim);
    pthread_mutex_unlock(&ledger->lock);
    return err;
}

void dfs_ledger_release(struct dfs_ledger *ledger, const struct dfs_claim *claim)
{
    pthread_mutex_lock(&ledger->lock);
    ledger->claimed.len -= claim->len;
    ledger->claimed.growth -= claim->growth;
    pthread_mutex_unlock(&ledger->lock);
}

/* Asks the disk how much is free. The volume may append or delete meanwhile, and we cannot tell whether the
 * answer includes that. So we assume whichever leaves less room. */
static int look(struct dfs_space *disk, struct dfs_ledger *ledger)
{
    struct dfs_storage *storage = ledger->ballast.storage;
    pthread_mutex_lock(&ledger->lock);
    uint64_t occupied_before = occupied(ledger);
    pthread_mutex_unlock(&ledger->lock);
    int err = storage->ops->space(storage, disk);
    pthread_mutex_lock(&ledger->lock);
    if (!err) {
        ledger->disk = *disk;
        ledger->occupied_then = dfs_min(occupied_before, occupied(ledger));
        ledger->looked_ns = dfs_now_ns();
        ledger->claimed_since = 0;
    }
    pthread_mutex_unlock(&ledger->lock);
    return err;
}

int dfs_ledger_look(struct dfs_ledger *ledger)
{
    struct dfs_space disk;
    return look(&disk, ledger);
}

void dfs_ledger_make_room(struct dfs_ledger *ledger, enum dfs_class who, uint64_t len)
{
    /* Far from the end of the disk, a look would only slow each commit. */
    if (dfs_ledger_room(ledger).now[DFS_FOR_USERS] > len + dfs_ballast_extra(&ledger->ballast))
        return;
    struct dfs_space disk;
    while (look(&disk, ledger) == 0 && disk.free + disk.reserve < len + COMMIT_OVERHEAD / 2 &&
           dfs_ballast_yield(&ledger->ballast, ballast_kept(ledger, who)))
        continue;
}

static void set_ceiling(struct dfs_ledger *ledger, bool reached)
{
    pthread_mutex_lock(&ledger->lock);
    ledger->ceiling = reached ? occupied(ledger) : NO_CEILING;
    pthread_mutex_unlock(&ledger->lock);
}

/* A failed append keeps the room that it got, so giving up less than all that is needed would waste it. */
bool dfs_ledger_overflow(struct dfs_ledger *ledger, enum dfs_class who, uint64_t len)
{
    set_ceiling(ledger, true);
    uint64_t freed = 0;
    for (uint64_t piece = 1; piece && freed <= len; freed += piece)
        piece = dfs_ballast_yield(&ledger->ballast, ballast_kept(ledger, who));
    return freed != 0;
}

/* How much must be free for the next piece to be written, or 0 if none is missing. An extra piece leaves room
 * for all that is under way, which would otherwise have to give it up again at once. */
static uint64_t room_for_next_piece(struct dfs_ledger *ledger)
{
    const struct dfs_ballast *ballast = &ledger->ballast;
    if (dfs_ballast_fixed(ballast) < whole_ballast(ledger))
        return REFILL_PIECES * ballast->piece_len;
    pthread_mutex_lock(&ledger->lock);
    uint64_t missing = minus(extra_wanted(&ledger->holdings), dfs_ballast_extra(ballast));
    uint64_t under_way = ledger->claimed.len + 2 * ledger->max_commit + ledger->segment_len;
    pthread_mutex_unlock(&ledger->lock);
    bool wanted = ballast->extra_piece_len && missing >= ballast->extra_piece_len;
    return wanted ? REFILL_PIECES * ballast->extra_piece_len + under_way : 0;
}

/* The meta log's size swings as it is cleaned, so only the files and the store decide what is too much. */
static void trim_extra(struct dfs_ledger *ledger)
{
    pthread_mutex_lock(&ledger->lock);
    struct dfs_holdings least = ledger->holdings;
    pthread_mutex_unlock(&ledger->lock);
    least.meta = 0;
    uint64_t most = extra_wanted(&least);
    dfs_ballast_trim(&ledger->ballast, most + most / 8);
}

/* Writing ballast is also the only way to learn that a quota has been raised. */
bool dfs_ledger_refill(struct dfs_ledger *ledger)
{
    trim_extra(ledger);
    uint64_t needed;
    for (unsigned written = 0; (needed = room_for_next_piece(ledger)); written++) {
        struct dfs_space disk;
        if (look(&disk, ledger) || disk.free < needed)
            return false;
        if (written == MAX_REFILL_PIECES)
            return true;
        int err = dfs_ballast_add(&ledger->ballast);
        if (err == -ENOSPC)
            set_ceiling(ledger, true);
        if (err)
            return false;
    }
    set_ceiling(ledger, false);
    return false;
}
