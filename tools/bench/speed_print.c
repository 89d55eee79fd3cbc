/* The results of `speed`, as tables or as JSON. */
#include "tools/bench/speed.h"

#include <math.h>
#include <openssl/crypto.h>
#include <string.h>

#include "crypto/aead.h"
#include "tools/bench/json.h"
#include "tools/bench/targets.h"

enum { NAME_LEN = 128 };

static void find_processor(char name[NAME_LEN])
{
    snprintf(name, NAME_LEN, "unknown");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof line, file) && sscanf(line, "model name : %127[^\n]", name) != 1)
        continue;
    fclose(file);
}

static void print_size(FILE *out, size_t len)
{
    unsigned shift = len % (1 << 10) ? 0 : len % (1 << 20) ? 10 : 20;
    fprintf(out, "%zu %s", len >> shift, !shift ? "bytes" : shift == 10 ? "KiB" : "MiB");
}

static void print_cell(FILE *out, int width, double value)
{
    if (isnan(value))
        fprintf(out, " %*s", width, "-");
    else
        fprintf(out, " %*.2f", width, value);
}

static void print_pair(FILE *out, double seal, double open)
{
    print_cell(out, 9, seal);
    print_cell(out, 6, open);
}

static void print_heading(FILE *out, const struct dfs_speed_row *row)
{
    static const char *const places[] = {"CPU", "GPU, host to host", "GPU, resident"};
    fprintf(out, "\n%s, ", places[row->place]);
    print_size(out, row->len);
    if (row->place == DFS_RESIDENT) {
        fprintf(out, " (the link carries this each way at once)\n%-25s %9s %9s\n", "", "GB/s", "/ copy");
        return;
    }
    bool gpu = row->place == DFS_HOST_TO_HOST;
    fprintf(out, " (%s)\n", row->shared ? "the threads share one request" : "a request for each thread");
    fprintf(out, "%-33s %16s %16s %16s%s\n", "", "GB/s", "/ OpenSSL", "/ one thread",
            gpu ? "           / link" : "");
    fprintf(out, "%-25s threads", "");
    for (int pair = 0; pair < 3 + gpu; pair++)
        fprintf(out, " %9s %6s", "seal", "open");
    fputc('\n', out);
}

static void print_row(FILE *out, const struct dfs_speed_row *row)
{
    bool first = row->threads == 1;
    fprintf(out, "%-8s %-16s", first ? row->kind : "", first ? row->name : "");
    if (row->place == DFS_RESIDENT) {
        print_cell(out, 9, row->seal.rate);
        print_cell(out, 9, row->seal.vs_ceiling);
    } else {
        fprintf(out, " %7u", row->threads);
        print_pair(out, row->seal.rate, row->open.rate);
        print_pair(out, row->seal.vs_openssl, row->open.vs_openssl);
        print_pair(out, first ? NAN : row->seal.speedup, first ? NAN : row->open.speedup);
    }
    if (row->place == DFS_HOST_TO_HOST)
        print_pair(out, row->seal.vs_ceiling, row->open.vs_ceiling);
    fputc('\n', out);
}

static void print_targets(FILE *out, const struct dfs_speed_results *results)
{
    struct dfs_target target;
    bool any = false;
    for (size_t i = 0; dfs_target_at(&target, results, i); i++) {
        if (isnan(target.seal))
            continue;
        if (!any)
            fprintf(out, "\n%-47s %9s %6s %9s\n", "Targets", "seal", "open", "at least");
        any = true;
        fprintf(out, "%-47s", target.text);
        print_pair(out, target.seal, target.open);
        print_cell(out, 9, target.goal);
        fputs(isnan(target.goal) ? "\n" : target.met ? "  met\n" : "  missed\n", out);
    }
}

void dfs_speed_print(FILE *out, const struct dfs_speed_results *results)
{
    char processor[NAME_LEN];
    find_processor(processor);
    const struct dfs_engine_status *engine = &results->engine;
    fprintf(out, "CPU: %s, %s code, %s\nGPU: %s%s\n", processor, engine->vector,
            OpenSSL_version(OPENSSL_VERSION), engine->gpu_active ? "" : "none: ", engine->gpu);
    fprintf(out, "The fastest AES-GCM here, which the suites use too: %s\n",
            dfs_aead_name(dfs_aead_current()));
    fputs("Chunks of ", out);
    print_size(out, results->chunk_size);
    fputs(". Medians of interleaved rounds. \"/ OpenSSL\" is against its AES-256-GCM on one core.\n", out);
    for (enum dfs_speed_place place = 0; place < DFS_PLACE_COUNT; place++) {
        size_t len = 0;
        for (size_t i = 0; i < results->count; i++) {
            const struct dfs_speed_row *row = &results->rows[i];
            if (row->place != place)
                continue;
            if (row->len != len)
                print_heading(out, row);
            len = row->len;
            print_row(out, row);
        }
    }
    print_targets(out, results);
}

static void put_figures(struct dfs_json *json, const char *key, const struct dfs_speed_figures *figures)
{
    dfs_json_open(json, key, '{');
    dfs_json_number(json, "gb_per_s", figures->rate);
    dfs_json_number(json, "vs_openssl", figures->vs_openssl);
    dfs_json_number(json, "speedup", figures->speedup);
    dfs_json_number(json, "vs_ceiling", figures->vs_ceiling);
    dfs_json_close(json, '}');
}

static void put_row(struct dfs_json *json, const struct dfs_speed_row *row)
{
    static const char *const places[] = {"cpu", "host-to-host", "resident"};
    dfs_json_open(json, NULL, '{');
    dfs_json_text(json, "place", places[row->place]);
    dfs_json_text(json, "kind", row->kind);
    dfs_json_text(json, "name", row->name);
    dfs_json_integer(json, "bytes", row->len);
    dfs_json_integer(json, "threads", row->threads);
    dfs_json_bool(json, "shared", row->shared);
    dfs_json_integer(json, "rounds", row->rounds);
    put_figures(json, "seal", &row->seal);
    put_figures(json, "open", &row->open);
    dfs_json_close(json, '}');
}

static void put_target(struct dfs_json *json, const struct dfs_target *target)
{
    dfs_json_open(json, NULL, '{');
    dfs_json_text(json, "target", target->text);
    dfs_json_number(json, "seal", target->seal);
    dfs_json_number(json, "open", target->open);
    dfs_json_number(json, "at_least", target->goal);
    if (isnan(target->seal) || isnan(target->goal))
        dfs_json_text(json, "met", NULL);
    else
        dfs_json_bool(json, "met", target->met);
    dfs_json_close(json, '}');
}

void dfs_speed_print_json(FILE *out, const struct dfs_speed_results *results)
{
    char processor[NAME_LEN];
    find_processor(processor);
    const struct dfs_engine_status *engine = &results->engine;
    struct dfs_json json = dfs_json_begin(out, "speed");
    dfs_json_text(&json, "cpu", processor);
    dfs_json_text(&json, "vector", engine->vector);
    dfs_json_text(&json, "openssl", OpenSSL_version(OPENSSL_VERSION));
    dfs_json_text(&json, "fastest_gcm", dfs_aead_name(dfs_aead_current()));
    dfs_json_text(&json, "gpu", engine->gpu_active ? engine->gpu : NULL);
    dfs_json_text(&json, "why_no_gpu", engine->gpu_active ? NULL : engine->gpu);
    dfs_json_integer(&json, "chunk_bytes", results->chunk_size);
    dfs_json_open(&json, "results", '[');
    for (size_t i = 0; i < results->count; i++)
        put_row(&json, &results->rows[i]);
    dfs_json_close(&json, ']');
    dfs_json_open(&json, "targets", '[');
    struct dfs_target target;
    for (size_t i = 0; dfs_target_at(&target, results, i); i++)
        put_target(&json, &target);
    dfs_json_close(&json, ']');
    dfs_json_close(&json, '}');
}
