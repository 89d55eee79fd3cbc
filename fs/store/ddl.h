/* What follows from the schema's descriptors: the text of statements, and the shapes of records. Nothing here
 * touches a store. Texts are for sqlite3_free(), and NULL if memory ran out. */
#pragma once

#include "fs/store/schema.h"

/* The stage of a store whose commit has these features. */
unsigned dfs_ddl_stage(const struct dfs_schema *schema, const struct dfs_features *features);

/* How many columns a table has at a stage. */
unsigned dfs_ddl_width(const struct dfs_table_spec *table, unsigned stage);

/* Fills an empty array of char * with the statements that lead to a stage from the one before it. It stays
 * empty if that fails. */
int dfs_ddl_growth(struct dfs_array *statements, const struct dfs_schema *schema, unsigned stage);
void dfs_ddl_free(struct dfs_array *statements);

/* Creates the table as it is at a stage, without its indexes. */
char *dfs_ddl_create(const struct dfs_table_spec *table, unsigned stage, bool temporary);

/* Adds or replaces a row. It takes the columns in order, but for a generated key. */
char *dfs_ddl_put(const struct dfs_table_spec *table, unsigned stage);

/* How the records of a table or an index look in SQLite's pages. */
struct dfs_shape {
    bool in_index; /* The kind of tree, which is an index's for a table without a rowid too. */
    char types[DFS_MAX_COLUMNS + 1];
    char
        *insert; /* Takes the record's columns in order. NULL if such records hold nothing worth a salvage. */

    const struct dfs_table_spec *table;
    const struct dfs_index_spec *index; /* NULL for the table's own rows. */
    uint8_t columns[DFS_MAX_COLUMNS];   /* For each of the record's, its position in the table. */
};

/* Fills an empty array with every struct dfs_shape that a store at this stage may hold. */
int dfs_ddl_shapes(struct dfs_array *shapes, const struct dfs_schema *schema, unsigned stage);
void dfs_ddl_free_shapes(struct dfs_array *shapes);
