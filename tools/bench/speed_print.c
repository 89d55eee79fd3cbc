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
        fprintf(out, " %9s %6s", "enc", "dec");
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
    struct dfs_speed_target target;
    bool any = false;
    for (size_t i = 0; dfs_speed_target_at(&target, results, i); i++) {
        if (isnan(target.seal))
            continue;
        if (!any)
            fprintf(out, "\n%-47s %9s %6s %9s\n", "Targets", "enc", "dec", "at least");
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

static json_t *figures_json(const struct dfs_speed_figures *figures)
{
    return DFS_JSON_OBJECT(
        {"gb_per_s", dfs_json_real(figures->rate)}, {"vs_openssl", dfs_json_real(figures->vs_openssl)},
        {"speedup", dfs_json_real(figures->speedup)}, {"vs_ceiling", dfs_json_real(figures->vs_ceiling)});
}

static json_t *row_json(const struct dfs_speed_row *row)
{
    static const char *const places[] = {"cpu", "host-to-host", "resident"};
    return DFS_JSON_OBJECT({"place", dfs_json_text(places[row->place])}, {"kind", dfs_json_text(row->kind)},
                           {"name", dfs_json_text(row->name)}, {"bytes", dfs_json_u64(row->len)},
                           {"threads", dfs_json_u64(row->threads)}, {"shared", json_boolean(row->shared)},
                           {"rounds", dfs_json_u64(row->rounds)}, {"seal", figures_json(&row->seal)},
                           {"open", figures_json(&row->open)});
}

static json_t *target_json(const struct dfs_speed_target *target)
{
    bool judged = !isnan(target->seal) && !isnan(target->goal);
    return DFS_JSON_OBJECT({"target", dfs_json_text(target->text)}, {"seal", dfs_json_real(target->seal)},
                           {"open", dfs_json_real(target->open)}, {"at_least", dfs_json_real(target->goal)},
                           {"met", judged ? json_boolean(target->met) : json_null()});
}

int dfs_speed_print_json(FILE *out, const struct dfs_speed_results *results)
{
    char processor[NAME_LEN];
    find_processor(processor);
    const struct dfs_engine_status *engine = &results->engine;
    json_t *rows = json_array(), *targets = json_array();
    for (size_t i = 0; i < results->count; i++)
        dfs_json_append(&rows, row_json(&results->rows[i]));
    struct dfs_speed_target target;
    for (size_t i = 0; dfs_speed_target_at(&target, results, i); i++)
        dfs_json_append(&targets, target_json(&target));
    json_t *document = DFS_JSON_EXTEND(dfs_bench_document("speed"), {"cpu", dfs_json_text(processor)},
                                       {"vector", dfs_json_text(engine->vector)},
                                       {"openssl", dfs_json_text(OpenSSL_version(OPENSSL_VERSION))},
                                       {"fastest_gcm", dfs_json_text(dfs_aead_name(dfs_aead_current()))},
                                       {"gpu", dfs_json_text(engine->gpu_active ? engine->gpu : NULL)},
                                       {"why_no_gpu", dfs_json_text(engine->gpu_active ? NULL : engine->gpu)},
                                       {"chunk_bytes", dfs_json_u64(results->chunk_size)}, {"results", rows},
                                       {"targets", targets});
    return dfs_json_print(out, document);
}
