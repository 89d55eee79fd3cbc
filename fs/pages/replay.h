/* Loading a view from a chain of commits: its last checkpoint, and then each later root. */
#pragma once

#include "fs/pages/chain.h"
#include "fs/pages/view.h"

/* Sets `notes` to the bytes of the notes in force, joined in order. Returns -EBADMSG if something that it
 * needs is lost, though with `rescue` only if no page at all can be found. Fills `error` only for
 * -ENOTSUP. */
int dfs_replay_chain(struct dfs_page_view *view, struct dfs_array *notes, const struct dfs_chain *chain,
                     bool rescue, struct dfs_error *error);
