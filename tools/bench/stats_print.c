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

static bool has_figure(const struct dfs_paper_figure *paper)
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
    const struct dfs_paper_figure *paper = dfs_published_find(cipher, measure);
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
        const struct dfs_paper_figure *paper = dfs_published_find(cipher, measure);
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

static json_t *summary_json(const struct dfs_summary *summary)
{
    return DFS_JSON_OBJECT({"min", dfs_json_real(summary->min)}, {"mean", dfs_json_real(summary->mean)},
                           {"max", dfs_json_real(summary->max)}, {"sd", dfs_json_real(summary->deviation)});
}

static json_t *measure_json(const struct dfs_stats *stats, size_t cipher, size_t measure)
{
    const struct dfs_paper_figure *paper = dfs_published_find(cipher, measure);
    const double *values = stats->ciphers[cipher].values[measure];
    struct dfs_summary ours = dfs_summarize(values, stats->keys);
    json_t *numbers = json_array(), *theirs = json_null(), *agrees = json_null();
    for (size_t i = 0; i < stats->keys; i++)
        dfs_json_append(&numbers, dfs_json_real(values[i]));
    if (has_figure(paper)) {
        theirs = summary_json(&paper->summary);
        agrees = json_boolean(dfs_published_agrees(&paper->summary, &ours, stats->keys));
    }
    return DFS_JSON_OBJECT({"cipher", dfs_json_text(stats->ciphers[cipher].name)},
                           {"measure", dfs_json_text(measures[measure].key)}, {"ours", summary_json(&ours)},
                           {"paper", theirs}, {"agrees", agrees},
                           {"note", dfs_json_text(paper ? paper->note : NULL)}, {"values", numbers});
}

static json_t *image_json(const char *name, const struct dfs_stats_image *image)
{
    json_t *histogram = json_array(), *excerpt = json_array();
    for (size_t i = 0; i < DFS_BYTE_VALUES; i++)
        dfs_json_append(&histogram, dfs_json_u64(image->counts[i]));
    for (size_t i = 0; i < DFS_STATS_EXCERPT_LEN; i++)
        dfs_json_append(&excerpt, dfs_json_u64(image->excerpt[i]));
    return DFS_JSON_OBJECT({"name", dfs_json_text(name)}, {"histogram", histogram}, {"excerpt", excerpt});
}

static json_t *finding_json(const struct dfs_stats *stats, size_t index)
{
    return DFS_JSON_OBJECT({"cipher", dfs_json_text(dfs_paper_name(dfs_findings[index].cipher))},
                           {"finding", dfs_json_text(dfs_findings[index].claim)},
                           {"cause", dfs_json_text(dfs_findings[index].cause)},
                           {"keys", dfs_json_u64(stats->findings[index].keys)},
                           {"held_bare", dfs_json_u64(stats->findings[index].bare)},
                           {"held_in_envelope", dfs_json_u64(stats->findings[index].enveloped)});
}

int dfs_stats_print_json(FILE *out, const struct dfs_stats *stats)
{
    json_t *measured = json_array(), *images = json_array(), *findings = json_array();
    dfs_json_append(&images, image_json("plaintext", &stats->plain));
    for (size_t cipher = 0; cipher < DFS_STATS_CIPHERS; cipher++) {
        for (size_t measure = 0; measure < stats->ciphers[cipher].measures; measure++)
            dfs_json_append(&measured, measure_json(stats, cipher, measure));
        if (stats->ciphers[cipher].measures)
            dfs_json_append(&images, image_json(stats->ciphers[cipher].name, &stats->ciphers[cipher].image));
    }
    for (size_t i = 0; i < DFS_FINDINGS; i++) {
        if (stats->findings[i].keys)
            dfs_json_append(&findings, finding_json(stats, i));
    }
    json_t *document =
        DFS_JSON_EXTEND(dfs_bench_document("stats"), {"keys", dfs_json_u64(stats->keys)},
                        {"seed", dfs_json_u64(stats->seed)}, {"message_bytes", dfs_json_u64(DFS_STATS_LEN)},
                        {"measures", measured}, {"images", images}, {"findings", findings});
    return dfs_json_print(out, document);
}
