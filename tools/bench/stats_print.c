/* The results of `stats`, as tables or as JSON. */
#include "tools/bench/stats.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tools/bench/json.h"
#include "tools/bench/published.h"

enum { LINE_WIDTH = 104, NOTE_INDENT = 6 };

static const struct {
    const char *key, *label;
    int decimals;
} measures[DFS_MEASURES] = {
    [DFS_DIFFERENCE] = {"difference", "difference from plaintext, %", 3},
    [DFS_KEY_SENSITIVITY] = {"key_sensitivity", "key sensitivity, %", 3},
    [DFS_DYNAMIC_KEY_SENSITIVITY] = {"dynamic_key_sensitivity", "dynamic key sensitivity, %", 3},
    [DFS_MESSAGE_SENSITIVITY] = {"message_sensitivity", "message sensitivity, %", 4},
    [DFS_ENTROPY] = {"entropy", "entropy", 4},
    [DFS_ENTROPY_256] = {"entropy_256", "entropy of 256 bytes", 4},
    [DFS_ENTROPY_32] = {"entropy_32", "entropy of 32 bytes", 4},
    [DFS_CORRELATION] = {"correlation", "correlation with plaintext", 4},
    [DFS_CHI_SQUARE] = {"chi_square", "histogram's chi-square", 1},
    [DFS_MAC_KEY_SENSITIVITY] = {"mac_key_sensitivity", "MAC: key sensitivity, %", 3},
    [DFS_MAC_MESSAGE_SENSITIVITY] = {"mac_message_sensitivity", "MAC: message sensitivity, %", 3},
    [DFS_MAC_ENTROPY] = {"mac_entropy", "MAC: entropy", 4},
    [DFS_MAC_DISTINCT] = {"mac_distinct_bytes", "MAC: distinct bytes", 3},
    [DFS_MAC_KEY_HITS] = {"mac_key_hits", "MAC: hits, key changed", 3},
    [DFS_MAC_MESSAGE_HITS] = {"mac_message_hits", "MAC: hits, message changed", 3},
};

static bool has_figure(const struct dfs_published *paper)
{
    return paper && !isnan(paper->summary.mean);
}

/* The cursor is at `indent`. */
static void print_wrapped(FILE *out, int indent, const char *text)
{
    for (int column = indent; *text; text += strspn(text, " ")) {
        int len = strcspn(text, " ");
        if (column > indent && column + 1 + len > LINE_WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", len, text);
        text += len;
    }
    fputc('\n', out);
}

static void print_summary(FILE *out, const struct dfs_summary *summary, int decimals)
{
    const double cells[] = {summary->min, summary->mean, summary->max, summary->deviation};
    for (size_t i = 0; i < 4; i++) {
        if (isnan(cells[i]))
            fprintf(out, " %7s", "-");
        else
            fprintf(out, " %7.*f", decimals, cells[i]);
    }
}

static void print_measure(FILE *out, const struct dfs_stats *stats, size_t cipher, size_t measure,
                          unsigned *notes)
{
    const struct dfs_published *paper = dfs_published_find(cipher, measure);
    struct dfs_summary ours = dfs_summarize(stats->ciphers[cipher].values[measure], stats->keys);
    fprintf(out, "%-28s", measures[measure].label);
    print_summary(out, &ours, measures[measure].decimals);
    if (has_figure(paper)) {
        fputs(" |", out);
        print_summary(out, &paper->summary, measures[measure].decimals);
        fputs(dfs_published_agrees(&paper->summary, &ours, stats->keys) ? "  agrees" : "  differs", out);
    }
    if (paper && paper->note)
        fprintf(out, " [%u]", ++*notes);
    fputc('\n', out);
}

static void print_hits_row(FILE *out, const char *label, const double percent[DFS_STATS_HITS])
{
    fprintf(out, "  %-26s", label);
    for (size_t hits = 0; hits < DFS_STATS_HITS; hits++)
        fprintf(out, " %7.1f", percent[hits]);
    fputc('\n', out);
}

static void print_hits(FILE *out, const struct dfs_stats *stats, size_t cipher)
{
    double percent[DFS_STATS_HITS];
    fprintf(out, "%-28s %7d %7d %7d %7d %7s\n", "% of keys with so many hits", 0, 1, 2, 3, "more");
    dfs_stats_hits(percent, stats->ciphers[cipher].values[DFS_MAC_KEY_HITS], stats->keys);
    print_hits_row(out, "key changed", percent);
    dfs_stats_hits(percent, stats->ciphers[cipher].values[DFS_MAC_MESSAGE_HITS], stats->keys);
    print_hits_row(out, "message changed", percent);
    if (cipher == DFS_PAPER_MEAA)
        print_hits_row(out, "the paper's", dfs_published_hits);
}

static void print_cipher(FILE *out, const struct dfs_stats *stats, size_t cipher)
{
    const struct dfs_stats_cipher *table = &stats->ciphers[cipher];
    fprintf(out, "\n%s: %s\n%-28s %7s %7s %7s %7s", table->name, dfs_published_title(cipher), "", "min",
            "mean", "max", "sd");
    fputs(cipher == DFS_STATS_CONTROL ? "\n" : " |     min    mean     max      sd  in the paper\n", out);
    unsigned notes = 0;
    for (size_t measure = 0; measure < table->measures; measure++)
        print_measure(out, stats, cipher, measure, &notes);
    if (table->measures == DFS_MEASURES)
        print_hits(out, stats, cipher);
    notes = 0;
    for (size_t measure = 0; measure < table->measures; measure++) {
        const struct dfs_published *paper = dfs_published_find(cipher, measure);
        if (paper && paper->note) {
            fprintf(out, "  [%u] ", ++notes);
            print_wrapped(out, NOTE_INDENT, paper->note);
        }
    }
    if (dfs_published_remark(cipher)) {
        fputs("  ", out);
        print_wrapped(out, 2, dfs_published_remark(cipher));
    }
}

void dfs_stats_print(FILE *out, const struct dfs_stats *stats)
{
    fprintf(out,
            "%u random keys, each with a new message of %d bytes (--seed %" PRIu64 ").\n"
            "Sensitivity is the share of bits that change with one bit of input. A hit is a byte of the MAC\n"
            "that does not change. \"agrees\" means within four standard errors.\n",
            stats->keys, DFS_STATS_LEN, stats->seed);
    for (size_t cipher = 0; cipher < DFS_STATS_CIPHERS; cipher++) {
        if (stats->ciphers[cipher].measures)
            print_cipher(out, stats, cipher);
    }
    fprintf(out, "\nWhat those tests miss: attacks without the key, on messages of %d KiB\n%-63s %9s %16s\n",
            DFS_FINDING_LEN >> 10, "", "bare", "in the envelope");
    for (size_t i = 0; i < DFS_FINDINGS; i++) {
        const struct dfs_finding *finding = &dfs_findings[i];
        unsigned keys = stats->findings[i].keys;
        if (keys)
            fprintf(out, "%-6s %-56s %3u of %2u %10u of %2u\n%9s(%s)\n", dfs_paper_name(finding->cipher),
                    finding->claim, stats->findings[i].bare, keys, stats->findings[i].enveloped, keys, "",
                    finding->cause);
    }
}

static void put_numbers(struct dfs_json *json, const char *key, const double *values, size_t count)
{
    dfs_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        dfs_json_number(json, NULL, values[i]);
    dfs_json_close(json, ']');
}

static void put_summary(struct dfs_json *json, const char *key, const struct dfs_summary *summary)
{
    dfs_json_open(json, key, '{');
    dfs_json_number(json, "min", summary->min);
    dfs_json_number(json, "mean", summary->mean);
    dfs_json_number(json, "max", summary->max);
    dfs_json_number(json, "sd", summary->deviation);
    dfs_json_close(json, '}');
}

static void put_measure(struct dfs_json *json, const struct dfs_stats *stats, size_t cipher, size_t measure)
{
    const struct dfs_published *paper = dfs_published_find(cipher, measure);
    const double *values = stats->ciphers[cipher].values[measure];
    struct dfs_summary ours = dfs_summarize(values, stats->keys);
    dfs_json_open(json, NULL, '{');
    dfs_json_text(json, "cipher", stats->ciphers[cipher].name);
    dfs_json_text(json, "measure", measures[measure].key);
    put_summary(json, "ours", &ours);
    if (has_figure(paper)) {
        put_summary(json, "paper", &paper->summary);
        dfs_json_bool(json, "agrees", dfs_published_agrees(&paper->summary, &ours, stats->keys));
    } else {
        dfs_json_text(json, "paper", NULL);
        dfs_json_text(json, "agrees", NULL);
    }
    dfs_json_text(json, "note", paper ? paper->note : NULL);
    put_numbers(json, "values", values, stats->keys);
    dfs_json_close(json, '}');
}

static void put_image(struct dfs_json *json, const char *name, const struct dfs_stats_image *image)
{
    dfs_json_open(json, NULL, '{');
    dfs_json_text(json, "name", name);
    dfs_json_open(json, "histogram", '[');
    for (size_t i = 0; i < DFS_BYTE_VALUES; i++)
        dfs_json_integer(json, NULL, image->counts[i]);
    dfs_json_close(json, ']');
    dfs_json_open(json, "excerpt", '[');
    for (size_t i = 0; i < DFS_STATS_EXCERPT_LEN; i++)
        dfs_json_integer(json, NULL, image->excerpt[i]);
    dfs_json_close(json, ']');
    dfs_json_close(json, '}');
}

static void put_finding(struct dfs_json *json, const struct dfs_stats *stats, size_t index)
{
    dfs_json_open(json, NULL, '{');
    dfs_json_text(json, "cipher", dfs_paper_name(dfs_findings[index].cipher));
    dfs_json_text(json, "finding", dfs_findings[index].claim);
    dfs_json_text(json, "cause", dfs_findings[index].cause);
    dfs_json_integer(json, "keys", stats->findings[index].keys);
    dfs_json_integer(json, "held_bare", stats->findings[index].bare);
    dfs_json_integer(json, "held_in_envelope", stats->findings[index].enveloped);
    dfs_json_close(json, '}');
}

void dfs_stats_print_json(FILE *out, const struct dfs_stats *stats)
{
    struct dfs_json json = dfs_json_begin(out, "stats");
    dfs_json_integer(&json, "keys", stats->keys);
    dfs_json_integer(&json, "seed", stats->seed);
    dfs_json_integer(&json, "message_bytes", DFS_STATS_LEN);
    dfs_json_open(&json, "measures", '[');
    for (size_t cipher = 0; cipher < DFS_STATS_CIPHERS; cipher++) {
        for (size_t measure = 0; measure < stats->ciphers[cipher].measures; measure++)
            put_measure(&json, stats, cipher, measure);
    }
    dfs_json_close(&json, ']');
    dfs_json_open(&json, "images", '[');
    put_image(&json, "plaintext", &stats->plain);
    for (size_t cipher = 0; cipher < DFS_STATS_CIPHERS; cipher++) {
        if (stats->ciphers[cipher].measures)
            put_image(&json, stats->ciphers[cipher].name, &stats->ciphers[cipher].image);
    }
    dfs_json_close(&json, ']');
    dfs_json_open(&json, "findings", '[');
    for (size_t i = 0; i < DFS_FINDINGS; i++) {
        if (stats->findings[i].keys)
            put_finding(&json, stats, i);
    }
    dfs_json_close(&json, ']');
    dfs_json_close(&json, '}');
}
