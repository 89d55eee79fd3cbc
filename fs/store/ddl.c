#include "fs/store/ddl.h"

#include <assert.h>
#include <errno.h>
#include <sqlite3.h>
#include <stdlib.h>

/* Some of a table's columns, in any order. */
struct selection {
    const struct dfs_column_spec *columns[DFS_MAX_COLUMNS];
    unsigned count;
};

unsigned dfs_ddl_stage(const struct dfs_schema *schema, const struct dfs_features *features)
{
    unsigned stage = schema->last_stage;
    while (stage && !dfs_features_has(features, schema->features[stage]))
        stage--;
    return stage;
}

unsigned dfs_ddl_width(const struct dfs_table_spec *table, unsigned stage)
{
    unsigned width = 0;
    while (table->columns[width].name && table->columns[width].stage <= stage)
        width++;
    assert(width <= DFS_MAX_COLUMNS);
    return width;
}

static struct selection select_range(const struct dfs_table_spec *table, unsigned from, unsigned to)
{
    struct selection selection = {0};
    for (unsigned i = from; i < to; i++)
        selection.columns[selection.count++] = &table->columns[i];
    return selection;
}

static struct selection select_indexed(const struct dfs_table_spec *table, const struct dfs_index_spec *index)
{
    struct selection selection = {0};
    for (size_t i = 0; i < DFS_COUNT(index->columns) && index->columns[i]; i++) {
        const struct dfs_column_spec *column = table->columns;
        while (column->name && strcmp(column->name, index->columns[i]) != 0)
            column++;
        assert(column->name);
        selection.columns[selection.count++] = column;
    }
    return selection;
}

/* `format` may use each column's name. */
static void append_list(sqlite3_str *text, const struct selection *selection, const char *format)
{
    for (unsigned i = 0; i < selection->count; i++) {
        sqlite3_str_appendall(text, i ? ", " : "");
        sqlite3_str_appendf(text, format, selection->columns[i]->name);
    }
}

static const char *type_of(const struct dfs_column_spec *column)
{
    if (column->type == 'b')
        return column->stage ? "BLOB DEFAULT x''" : "BLOB";
    return column->stage ? "INTEGER DEFAULT 0" : "INTEGER";
}

char *dfs_ddl_create(const struct dfs_table_spec *table, unsigned stage, bool temporary)
{
    const struct dfs_column_spec *columns = table->columns;
    bool numbered = table->key == DFS_KEY_NUMBER || table->key == DFS_KEY_GENERATED;
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "CREATE %s %s(%s %s", temporary ? "TEMP TABLE IF NOT EXISTS" : "TABLE",
                        table->name, columns[0].name,
                        numbered ? "INTEGER PRIMARY KEY" : type_of(&columns[0]));
    for (unsigned i = 1; i < dfs_ddl_width(table, stage); i++)
        sqlite3_str_appendf(text, ", %s %s", columns[i].name, type_of(&columns[i]));
    if (table->key == DFS_KEY_PAIR)
        sqlite3_str_appendf(text, ", PRIMARY KEY(%s, %s)) WITHOUT ROWID", columns[0].name, columns[1].name);
    else
        sqlite3_str_appendall(text, ")");
    return sqlite3_str_finish(text);
}

static char *create_index(const struct dfs_table_spec *table, const struct dfs_index_spec *index)
{
    struct selection selection = select_indexed(table, index);
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "CREATE %sINDEX %s ON %s(", index->unique ? "UNIQUE " : "", index->name,
                        table->name);
    append_list(text, &selection, "%s");
    sqlite3_str_appendf(text, index->where ? ") WHERE %s" : ")", index->where);
    return sqlite3_str_finish(text);
}

static int add_text(struct dfs_array *statements, char *text)
{
    if (text && dfs_array_append(statements, &text, 1, sizeof(char *)) == 0)
        return 0;
    sqlite3_free(text);
    return -ENOMEM;
}

static int grow_table(struct dfs_array *statements, const struct dfs_table_spec *table, unsigned stage)
{
    int err = table->stage == stage ? add_text(statements, dfs_ddl_create(table, stage, false)) : 0;
    for (const struct dfs_column_spec *column = table->columns; !err && column->name; column++) {
        if (column->stage == stage && table->stage < stage)
            err = add_text(statements, sqlite3_mprintf("ALTER TABLE %s ADD COLUMN %s %s", table->name,
                                                       column->name, type_of(column)));
    }
    for (size_t i = 0; !err && i < DFS_COUNT(table->indexes); i++) {
        const struct dfs_index_spec *index = &table->indexes[i];
        if (index->name && dfs_max(index->stage, table->stage) == stage)
            err = add_text(statements, create_index(table, index));
    }
    return err;
}

int dfs_ddl_growth(struct dfs_array *statements, const struct dfs_schema *schema, unsigned stage)
{
    int err = 0;
    for (size_t i = 0; !err && i < DFS_TABLES; i++)
        err = grow_table(statements, &schema->tables[i], stage);
    if (err)
        dfs_ddl_free(statements);
    return err;
}

void dfs_ddl_free(struct dfs_array *statements)
{
    for (size_t i = 0; i < statements->count; i++)
        sqlite3_free(((char **)statements->items)[i]);
    free(statements->items);
    *statements = (struct dfs_array){0};
}

static char *insert(const char *verb, const struct dfs_table_spec *table, const struct selection *selection)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "%s INTO %s(", verb, table->name);
    append_list(text, selection, "%s");
    sqlite3_str_appendall(text, ") VALUES(");
    append_list(text, selection, "?");
    sqlite3_str_appendall(text, ")");
    return sqlite3_str_finish(text);
}

char *dfs_ddl_put(const struct dfs_table_spec *table, unsigned stage)
{
    struct selection selection =
        select_range(table, table->key == DFS_KEY_GENERATED, dfs_ddl_width(table, stage));
    if (table->key != DFS_KEY_NONE)
        return insert("REPLACE", table, &selection);
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "UPDATE %s SET ", table->name);
    append_list(text, &selection, "%s = ?");
    return sqlite3_str_finish(text);
}

/* An index's entry ends with the row's key: its rowid, or else those columns of the key that it lacks. */
static struct selection select_entry(const struct dfs_table_spec *table, const struct dfs_index_spec *index)
{
    struct selection selection = select_indexed(table, index);
    bool pair = table->key == DFS_KEY_PAIR;
    for (const struct dfs_column_spec *key = table->columns; key <= table->columns + pair; key++) {
        bool present = false;
        for (unsigned i = 0; pair && i < selection.count; i++)
            present |= selection.columns[i] == key;
        if (!present)
            selection.columns[selection.count++] = key;
    }
    return selection;
}

/* `verb` is NULL for records that a salvage passes over. */
static int add_shape(struct dfs_array *shapes, bool in_index, const char *verb,
                     const struct dfs_table_spec *table, const struct dfs_index_spec *index,
                     struct selection selection)
{
    struct dfs_shape shape = {in_index, .insert = verb ? insert(verb, table, &selection) : NULL,
                              .table = table, .index = index};
    for (unsigned i = 0; i < selection.count; i++) {
        shape.types[i] = selection.columns[i]->type;
        shape.columns[i] = selection.columns[i] - table->columns;
    }
    if ((!verb || shape.insert) && dfs_array_push(shapes, &shape) == 0)
        return 0;
    sqlite3_free(shape.insert);
    return -ENOMEM;
}

/* A salvage may find both a row and its entry in an index, in either order. The row says more, so it replaces
 * what came from the index, and an entry never replaces a row. */
static int add_shapes(struct dfs_array *shapes, const struct dfs_table_spec *table, unsigned stage)
{
    int err = 0;
    for (unsigned at = table->stage, last_width = 0; !err && at <= stage; at++) {
        unsigned width = dfs_ddl_width(table, at);
        if (width != last_width)
            err = add_shape(shapes, table->key == DFS_KEY_PAIR, "REPLACE", table, NULL,
                            select_range(table, 0, width));
        last_width = width;
    }
    for (size_t i = 0; !err && i < DFS_COUNT(table->indexes); i++) {
        const struct dfs_index_spec *index = &table->indexes[i];
        if (index->name && dfs_max(index->stage, table->stage) <= stage)
            err = add_shape(shapes, true, index->salvaged ? "INSERT OR IGNORE" : NULL, table, index,
                            select_entry(table, index));
    }
    return err;
}

int dfs_ddl_shapes(struct dfs_array *shapes, const struct dfs_schema *schema, unsigned stage)
{
    int err = 0;
    for (size_t i = 0; !err && i < DFS_TABLES; i++)
        err = add_shapes(shapes, &schema->tables[i], stage);
    return err;
}

void dfs_ddl_free_shapes(struct dfs_array *shapes)
{
    for (size_t i = 0; i < shapes->count; i++)
        sqlite3_free(((struct dfs_shape *)shapes->items)[i].insert);
    free(shapes->items);
    *shapes = (struct dfs_array){0};
}
