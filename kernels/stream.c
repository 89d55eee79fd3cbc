/* Cuts spans into what the vector loops take, and gives the edges to the plain ones. */
#include "kernels/stream.h"

#include "kernels/bytes.h"
#include "kernels/loops.h"

#include <assert.h>

enum { STRIDE_LEN = DFS_STRIDE_WORDS * DFS_WORD_LEN, LANES_AT_ONCE = 512 };

void dfs_stream_begin(struct dfs_stream *stream, const struct dfs_tables *tables)
{
    stream->cached = 0;
    stream->filled = 0;
    stream->tables = tables;
    stream->loops = dfs_loops_current();
}

void dfs_stream_end(struct dfs_stream *stream)
{
    if (stream->filled)
        explicit_bzero(&stream->cache, sizeof stream->cache);
}

static void run_front(struct dfs_stream *stream, const struct dfs_loops *loops, uint64_t *sums,
                      struct dfs_span *rest, size_t len)
{
    if (!len)
        return;
    struct dfs_span front = *rest;
    front.len = len;
    loops->run(stream, sums, &front);
    rest->out += len;
    rest->in += len;
    rest->len -= len;
    rest->first_word += len / DFS_WORD_LEN;
}

void dfs_stream_run(struct dfs_stream *stream, uint64_t sums[DFS_GROUP_WORDS], const struct dfs_span *span)
{
    const struct dfs_tables *tables = stream->tables;
    assert(tables->count >= dfs_tables_count(tables->cipher, span->first_word, span->len));
    if (tables->cipher == DFS_PAPER_ORSCA) {
        dfs_stream_run_lanes(stream, span, 0, dfs_orsca_lanes(span->len));
        return;
    }
    struct dfs_span rest = *span;
    /* Vector code takes whole strides. If the span does not start on a group, a group would straddle the edge
     * of every stride, so the plain code does it all. Volumes never have such spans. */
    if (rest.first_word % DFS_GROUP_WORDS == 0) {
        size_t to_stride = -rest.first_word % DFS_STRIDE_WORDS * DFS_WORD_LEN;
        run_front(stream, &dfs_loops_plain, sums, &rest, dfs_min(to_stride, rest.len));
        while (rest.len >= STRIDE_LEN) {
            uint64_t to_epoch = dfs_epoch_left_len(rest.first_word);
            run_front(stream, stream->loops, sums, &rest,
                      dfs_min(to_epoch, rest.len - rest.len % STRIDE_LEN));
        }
    }
    run_front(stream, &dfs_loops_plain, sums, &rest, rest.len);
}

void dfs_stream_run_lanes(struct dfs_stream *stream, const struct dfs_span *message, size_t first,
                          size_t count)
{
    const struct dfs_tables *tables = stream->tables;
    const size_t step_len = dfs_orsca_lanes(message->len) * DFS_WORD_LEN;
    uint64_t *states = stream->cache.epoch_words;
    stream->filled = 1;
    for (size_t lane = first; lane < first + count; lane += LANES_AT_ONCE) {
        size_t width = dfs_min(LANES_AT_ONCE, first + count - lane) * DFS_WORD_LEN;
        memcpy(states, tables->words + lane, width);
        for (size_t off = lane * DFS_WORD_LEN; off < message->len; off += step_len) {
            size_t len = dfs_min(width, message->len - off);
            size_t whole = len - len % ((size_t)DFS_ORSCA_VECTOR_LANES * DFS_WORD_LEN);
            stream->loops->orsca_step(message->out + off, message->in + off, whole, states, tables->boxes);
            dfs_loops_plain.orsca_step(message->out + off + whole, message->in + off + whole, len - whole,
                                       states + whole / DFS_WORD_LEN, tables->boxes);
        }
    }
}

void dfs_mac_finish(uint8_t mac[DFS_MAC_LEN], enum dfs_paper_id cipher, const uint8_t boxes[DFS_BOXES_LEN],
                    const uint64_t sums[DFS_GROUP_WORDS])
{
    uint64_t words[DFS_GROUP_WORDS] = {0}, all = 0;
    if (cipher == DFS_PAPER_MEAA) {
        memcpy(words, sums, sizeof words);
        dfs_meaa_auth(words, boxes, 1);
        all = words[0] ^ words[1] ^ words[2] ^ words[3];
    } else {
        dfs_maa_absorb(words, sums, boxes);
    }
    for (size_t k = 0; k < DFS_GROUP_WORDS; k++)
        dfs_store64(mac + k * DFS_WORD_LEN, words[k] ^ all);
}
