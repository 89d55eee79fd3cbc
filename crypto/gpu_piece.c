#include "crypto/gpu_piece.h"

#include "crypto/memory.h"
#include "kernels/bytes.h"

#include <assert.h>
#include <errno.h>

static size_t round_up(size_t len, size_t unit)
{
    return dfs_div_up(len, unit) * unit;
}

static void plan_route(struct dfs_gpu_route *route, struct dfs_gpu *gpu, const struct dfs_gpu_part *part)
{
    route->from = part->in ? dfs_gpu_find_pinned(gpu, part->in, part->len) : NULL;
    if (route->from)
        route->alias_in = route->from->alias + (part->in - route->from->memory);

    /* Output in place is staged, since the input must stay whole until the output is known to be good. */
    size_t page_len = dfs_memory_page_len();
    if (part->out == part->in || (uintptr_t)part->out % page_len)
        return;
    route->to = dfs_gpu_find_pinned(gpu, part->out, part->len);
    if (route->to) {
        route->alias_out = route->to->alias + (part->out - route->to->memory);
        route->direct_len = part->len - part->len % page_len;
    }
}

void dfs_gpu_piece_plan(struct dfs_gpu_piece *piece, struct dfs_gpu_work *work)
{
    piece->parts = work->parts + work->taken;
    piece->count = piece->control_len = piece->data_len = 0;
    piece->open = work->open;
    for (; work->taken < work->count && piece->count < DFS_GPU_PIECE_PARTS; work->taken++) {
        const struct dfs_gpu_part *part = &work->parts[work->taken];
        size_t control_len = round_up(sizeof(struct dfs_gpu_keys) + part->tables_len, DFS_GPU_CONTROL_ALIGN);
        size_t data_len = round_up(part->len, DFS_GPU_TILE_LEN);
        if (piece->control_len + control_len > DFS_GPU_CONTROL_LEN ||
            piece->data_len + data_len > DFS_GPU_PIECE_LEN)
            break;
        struct dfs_gpu_route *route = &piece->routes[piece->count++];
        *route = (struct dfs_gpu_route){.control_off = piece->control_len, .data_off = piece->data_len};
        plan_route(route, work->gpu, part);
        piece->control_len += control_len;
        piece->data_len += data_len;
    }
    assert(piece->count);
}

static uint8_t *staged_in(const struct dfs_gpu_piece *piece, const struct dfs_gpu_route *route)
{
    return (piece->open ? piece->host->sealed : piece->host->plain) + route->data_off;
}

static uint8_t *staged_out(const struct dfs_gpu_piece *piece, const struct dfs_gpu_route *route)
{
    return (piece->open ? piece->host->plain : piece->host->sealed) + route->data_off;
}

void dfs_gpu_piece_prepare(struct dfs_gpu_piece *piece, struct dfs_gpu_work *work)
{
    memset(piece->host->ran, 0, sizeof piece->host->ran);
    for (size_t i = 0; i < piece->count; i++) {
        const struct dfs_gpu_part *part = &piece->parts[i];
        struct dfs_gpu_route *route = &piece->routes[i];
        uint8_t *control = piece->host->control + route->control_off;
        route->launch = (struct dfs_gpu_launch){
            .keys = (void *)control,
            .tables = control + sizeof(struct dfs_gpu_keys),
            .staged_in = staged_in(piece, route),
            .job = {.len = part->len, .tile_shift = DFS_GPU_TILE_SHIFT, .open = piece->open},
            .sums = piece->host->sums + route->data_off / DFS_GPU_TILE_LEN,
            .scratch = piece->host->scratch,
        };
        route->prepared = work->prepare(work, part, &route->launch) == 0;
        if (route->prepared && part->in && !route->from)
            memcpy(route->launch.staged_in, part->in, part->len);
    }
}

/* A copy that is held back, in case the next one continues it. Each call to the driver takes microseconds. */
struct copier {
    const struct dfs_gpu_piece *piece;
    const struct dfs_gpu_region *region; /* One copy cannot span two of them. */
    uint8_t *to;
    const uint8_t *from;
    size_t len;
    const char *failure;
};

static const char *flush(struct copier *copier)
{
    struct dfs_device *device = copier->piece->device;
    if (copier->len && !copier->failure)
        copier->failure =
            device->ops->copy(device, copier->piece->stream, copier->to, copier->from, copier->len);
    copier->len = 0;
    return copier->failure;
}

static void copy(struct copier *copier, const struct dfs_gpu_region *region, uint8_t *to, const uint8_t *from,
                 size_t len)
{
    if (!len)
        return;
    if (!copier->len || region != copier->region || to != copier->to + copier->len ||
        from != copier->from + copier->len) {
        flush(copier);
        copier->region = region;
        copier->to = to;
        copier->from = from;
    }
    copier->len += len;
}

/* Area 0 is the input, and area k the output of a part's k-th kernel. No kernel works in place, so one that
 * does not run leaves zeros. */
static uint8_t *device_area(const struct dfs_gpu_piece *piece, size_t area, const struct dfs_gpu_route *route)
{
    return piece->buffer + piece->control_len + area * piece->data_len + route->data_off;
}

static const char *copy_in(const struct dfs_gpu_piece *piece)
{
    struct copier copier = {piece, .to = piece->buffer, .from = piece->host->control,
                            .len = piece->control_len};
    flush(&copier);
    for (const struct dfs_gpu_route *route = piece->routes; route < piece->routes + piece->count; route++) {
        if (route->prepared)
            copy(&copier, route->from, device_area(piece, 0, route),
                 route->from ? route->alias_in : staged_in(piece, route), route->launch.job.len);
    }
    return flush(&copier);
}

static const char *launch_kernels(const struct dfs_gpu_piece *piece, const struct dfs_gpu_route *route)
{
    const size_t first_tile = route->data_off / DFS_GPU_TILE_LEN;
    struct dfs_gpu_job job = route->launch.job;
    job.keys = (void *)(piece->buffer + route->control_off);
    job.tables = piece->buffer + route->control_off + sizeof *job.keys;
    job.sums = piece->mapped->sums + first_tile;
    const char *failure = NULL;
    for (size_t k = 0; !failure && route->prepared && k < route->launch.kernel_count; k++) {
        enum dfs_gpu_kernel kernel = route->launch.kernels[k];
        unsigned blocks = dfs_gpu_blocks(&job, kernel);
        assert(blocks <= dfs_gpu_tiles(&job));
        job.in = device_area(piece, k, route);
        job.out = device_area(piece, k + 1, route);
        job.ran = piece->mapped->ran[k] + first_tile;
        failure = piece->device->ops->launch(piece->device, piece->stream, kernel, blocks, &job);
    }
    return failure;
}

static const char *copy_out(const struct dfs_gpu_piece *piece)
{
    struct copier copier = {.piece = piece};
    for (const struct dfs_gpu_route *route = piece->routes; route < piece->routes + piece->count; route++) {
        if (!route->prepared)
            continue;
        const uint8_t *output = device_area(piece, route->launch.kernel_count, route);
        size_t direct_len = route->direct_len;
        copy(&copier, route->to, route->alias_out, output, direct_len);
        copy(&copier, NULL, staged_out(piece, route) + direct_len, output + direct_len,
             route->launch.job.len - direct_len);
    }
    return flush(&copier);
}

/* The device's buffer is cleared after the mark, so that nobody waits for that, and even after a failure. */
const char *dfs_gpu_piece_run(struct dfs_gpu_piece *piece)
{
    struct dfs_device *device = piece->device;
    const char *failure = copy_in(piece);
    for (size_t i = 0; !failure && i < piece->count; i++)
        failure = launch_kernels(piece, &piece->routes[i]);
    if (!failure)
        failure = copy_out(piece);
    if (!failure)
        failure = device->ops->mark(device, piece->stream);
    size_t used_len = piece->control_len + (1 + DFS_GPU_MAX_KERNELS) * piece->data_len;
    const char *uncleared = device->ops->clear(device, piece->stream, piece->buffer, used_len);
    return failure ? failure : uncleared ? uncleared : device->ops->wait(device, piece->stream);
}

static bool every_block_ran(const struct dfs_gpu_piece *piece, const struct dfs_gpu_route *route)
{
    const struct dfs_gpu_launch *launch = &route->launch;
    for (size_t k = 0; k < launch->kernel_count; k++) {
        const uint32_t *ran = piece->host->ran[k] + route->data_off / DFS_GPU_TILE_LEN;
        for (unsigned block = dfs_gpu_blocks(&launch->job, launch->kernels[k]); block-- > 0;)
            if (ran[block] != 1)
                return false;
    }
    return true;
}

void dfs_gpu_piece_deliver(struct dfs_gpu_piece *piece, struct dfs_gpu_work *work)
{
    for (size_t i = 0; i < piece->count && !work->gpu->retired; i++) {
        struct dfs_gpu_part *part = &piece->parts[i];
        struct dfs_gpu_route *route = &piece->routes[i];
        if (!route->prepared)
            continue;
        if (!every_block_ran(piece, route)) {
            dfs_gpu_retire(work->gpu, "part of a kernel did not run");
            return;
        }
        const uint8_t *staged = staged_out(piece, route);
        if (route->to)
            memcpy(part->out + route->direct_len, staged + route->direct_len, part->len - route->direct_len);
        route->launch.result = route->to ? part->out : staged;
        int err = work->finish(work, part, &route->launch);
        if (!err && part->out && !route->to)
            memcpy(part->out, staged, part->len);
        part->done = !err;
        part->rejected = err == -EBADMSG;
    }
}

void dfs_gpu_piece_wipe(struct dfs_gpu_piece *piece)
{
    explicit_bzero(piece->host->control, piece->control_len);
    explicit_bzero(piece->host->sums, piece->data_len / DFS_GPU_TILE_LEN * sizeof piece->host->sums[0]);
}

/* The device may also still read the input, which harms nobody: what it makes of it reaches only the staging
 * buffer and the alias's old pages, and neither is used again. */
void dfs_gpu_piece_take_back(const struct dfs_gpu_piece *piece)
{
    for (size_t i = 0; i < piece->count; i++)
        if (piece->routes[i].direct_len)
            dfs_memory_detach_from_alias(piece->parts[i].out, piece->routes[i].direct_len);
}
