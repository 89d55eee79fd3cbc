#include "tools/bench/keystream.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/bytes.h"

enum { PIECE_LEN = 1 << 20 };

static void increment(struct dfs_paper_nonce *nonce)
{
    for (size_t i = 0; i < sizeof nonce->bytes; i++) {
        if (++nonce->bytes[i])
            break;
    }
}

/* Makes tables for the first piece, and for each of ORSCA's messages. */
static int make_piece(struct dfs_engine *engine, struct dfs_tables **tables, struct dfs_keystream *state,
                      uint8_t *piece, size_t len, uint64_t off)
{
    bool orsca = state->cipher == DFS_PAPER_ORSCA;
    if (!*tables || orsca) {
        dfs_paper_tables_free(*tables);
        *tables = NULL;
        int err = dfs_paper_tables_new(tables, state->cipher, &state->secret, &state->nonce, len);
        if (err)
            return err;
        increment(&state->nonce);
    }
    memset(piece, 0, len);
    struct dfs_span span = {piece, piece, len, orsca ? 0 : off / DFS_WORD_LEN, false};
    return dfs_paper_run(engine, NULL, *tables, &span);
}

static int write_all(int fd, const uint8_t *bytes, size_t len, struct dfs_error *error)
{
    for (size_t off = 0; off < len;) {
        ssize_t count = write(fd, bytes + off, len - off);
        int err = count < 0 ? -errno : 0;
        if (err)
            return dfs_fail(error, err, "cannot write the keystream: %s", strerror(-err));
        off += count;
    }
    return 0;
}

int dfs_keystream_write(int fd, struct dfs_engine *engine, const struct dfs_keystream *request,
                        struct dfs_error *error)
{
    size_t piece_len = PIECE_LEN;
    if (request->cipher == DFS_PAPER_ORSCA)
        piece_len = request->len <= DFS_ORSCA_WHOLE_LEN ? dfs_max(request->len, 1) : DFS_ORSCA_SERIES_LEN;
    uint8_t *piece = malloc(piece_len);
    if (!piece)
        return dfs_fail(error, -ENOMEM, "no memory for a message of %zu bytes", piece_len);

    struct dfs_keystream state = *request;
    struct dfs_tables *tables = NULL;
    int err = 0;
    for (uint64_t off = 0; !err && off < request->len; off += piece_len) {
        size_t len = dfs_min(piece_len, request->len - off);
        err = make_piece(engine, &tables, &state, piece, len, off);
        if (err)
            dfs_error_set(error, "cannot run %s: %s", dfs_paper_name(request->cipher), strerror(-err));
        else
            err = write_all(fd, piece, len, error);
    }
    dfs_paper_tables_free(tables);
    explicit_bzero(&state, sizeof state);
    free(piece);
    return err == -EPIPE ? 0 : err;
}
