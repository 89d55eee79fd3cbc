#include "tools/bench/options.h"

#include <errno.h>
#include <getopt.h>
#include <openssl/crypto.h>

#include "kernels/bytes.h"
#include "tools/bench/stats.h"
#include "tools/bench/trial.h"
#include "tools/cli/cli.h"

static const char help[] =
    "Usage: dynafs-bench speed [--cipher LIST] [--sizes LIST] [--threads LIST] [--engine E]\n"
    "                          [--chunk-size SIZE] [--vector V] [--rounds N] [--json]\n"
    "       dynafs-bench stats [--cipher LIST] [--keys N] [--seed N] [--json]\n"
    "       dynafs-bench keystream --cipher NAME --key HEX --nonce HEX [--bytes N] [--engine E]\n"
    "Time and examine the ciphers of dynafs. A LIST has commas between its items.\n\n"
    "speed checks each cipher, then times it beside OpenSSL's and the fastest AES-256-GCM:\n"
    "  --cipher LIST   ciphers of dynafs-mkfs, names from the tables, or the kinds suite,\n"
    "                  alone and baseline (default: all)\n"
    "  --sizes LIST    sizes of a request, or papers for 3M to 768M (default 16K,128K,1M,\n"
    "                  and 32M too with a GPU)\n"
    "  --threads LIST  thread counts besides 1 (default: 2 and all cores; 4 and 8 for a GPU)\n"
    "  --engine E      cpu, gpu, or auto for all that this machine has (default)\n"
    "  --chunk-size SIZE\n"
    "                  unit of encryption: a power of two from 4K to 1M (default 4K)\n"
    "  --vector V      plain, avx2 or avx512 code for the papers' ciphers (default: the best)\n"
    "  --rounds N      rounds to take medians of (default 11; 3 above 1M)\n\n"
    "stats redoes the papers' security tables, then attacks their ciphers:\n"
    "  --cipher LIST   any of meaa, maa, orsca and plbc (default: all)\n"
    "  --keys N        random keys to try (default 1000)\n"
    "  --seed N        draw the keys and messages of an earlier run\n\n"
    "keystream writes a paper cipher's bare keystream to standard output:\n"
    "  --cipher NAME   meaa, maa, orsca or plbc\n"
    "  --key HEX       the papers' K, as 128 hex digits\n"
    "  --nonce HEX     the papers' N, as 128 hex digits\n"
    "  --bytes N       stop after N bytes, such as 4096 or 1G (default: never)\n"
    "  --engine E      gpu, or cpu or auto for the CPU (default)\n\n"
    "  --json          print JSON instead of tables\n"
    "  -h, --help      show this help\n"
    "  -V, --version   show the version\n\n"
    "Exit status: 0 success, 1 failure, 2 wrong usage.\n";

static const char *const command_names[] = {"speed", "stats", "keystream"};

enum { SPEED = 1 << DFS_BENCH_SPEED, STATS = 1 << DFS_BENCH_STATS, KEYSTREAM = 1 << DFS_BENCH_KEYSTREAM };
enum { FIRST_OPTION = 256, MAX_KEYS = 1000000, MAX_SIZE_GIB = 16 };

typedef int take_fn(struct dfs_bench_options *options, const char *word, struct dfs_error *error);

static int take_cipher(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    if (options->command == DFS_BENCH_SPEED) {
        uint32_t subjects = dfs_subjects_named(word);
        options->plan.subjects |= subjects;
        return subjects ? 0 : dfs_fail(error, -EINVAL, "unknown cipher '%s'", word);
    }
    if (dfs_paper_parse(&options->keystream.cipher, word))
        return dfs_fail(error, -EINVAL, "unknown cipher '%s': use meaa, maa, orsca or plbc", word);
    options->papers |= 1u << options->keystream.cipher;
    return 0;
}

static int add_to(struct dfs_speed_list *list, uint64_t value, struct dfs_error *error)
{
    if (!dfs_speed_list_add(list, value))
        return dfs_fail(error, -EINVAL, "a list holds at most %d values", DFS_SPEED_MAX_LIST);
    return 0;
}

static int take_size(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    uint64_t len;
    if (strcmp(word, "papers") == 0) {
        int err = 0;
        for (len = 3 << 20; !err && len <= 768 << 20; len *= 4)
            err = add_to(&options->plan.sizes, len, error);
        return err;
    }
    if (dfs_parse_size(&len, word) || !len || len > (uint64_t)MAX_SIZE_GIB << 30)
        return dfs_fail(error, -EINVAL, "--sizes takes papers or sizes from 1 to %dG, not '%s'", MAX_SIZE_GIB,
                        word);
    return add_to(&options->plan.sizes, len, error);
}

static int take_chunk_size(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    return dfs_parse_chunk_size(&options->plan.chunk_size, word, error);
}

static int take_number(uint64_t *value, const char *option, const char *word, uint32_t min, uint32_t max,
                       struct dfs_error *error)
{
    if (dfs_parse_number(value, word, min, max))
        return dfs_fail(error, -EINVAL, "--%s takes a number from %u to %u, not '%s'", option, min, max,
                        word);
    return 0;
}

static int take_threads(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    uint64_t threads;
    int err = take_number(&threads, "threads", word, 1, DFS_BENCH_MAX_THREADS, error);
    if (!err)
        err = add_to(&options->threads, 1, error);
    return err ? err : add_to(&options->threads, threads, error);
}

static int take_rounds(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    uint64_t rounds = 0;
    int err = take_number(&rounds, "rounds", word, 1, DFS_SPEED_MAX_ROUNDS, error);
    options->plan.rounds = rounds;
    return err;
}

static int take_keys(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    return take_number(&options->keys, "keys", word, 2, MAX_KEYS, error);
}

static int take_seed(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    options->seeded = true;
    return take_number(&options->seed, "seed", word, 0, UINT32_MAX, error);
}

static int take_engine(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    if (dfs_engine_mode_parse(&options->engine, word))
        return dfs_fail(error, -EINVAL, "unknown engine '%s': use auto, gpu or cpu", word);
    return 0;
}

static int take_vector(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    for (options->vector = 0; options->vector < DFS_VECTOR_COUNT; options->vector++) {
        if (strcmp(word, dfs_vector_name(options->vector)) == 0)
            return 0;
    }
    return dfs_fail(error, -EINVAL, "unknown vector code '%s': use plain, avx2 or avx512", word);
}

static int take_hex(uint8_t bytes[DFS_DYNAMIC_KEY_LEN], const char *option, const char *word,
                    struct dfs_error *error)
{
    size_t len;
    if (!OPENSSL_hexstr2buf_ex(bytes, DFS_DYNAMIC_KEY_LEN, &len, word, '\0') || len != DFS_DYNAMIC_KEY_LEN)
        return dfs_fail(error, -EINVAL, "--%s takes exactly %d hex digits", option, 2 * DFS_DYNAMIC_KEY_LEN);
    return 0;
}

static int take_key(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    return take_hex(options->keystream.secret.bytes, "key", word, error);
}

static int take_nonce(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    return take_hex(options->keystream.nonce.bytes, "nonce", word, error);
}

static int take_bytes(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    if (dfs_parse_size(&options->keystream.len, word))
        return dfs_fail(error, -EINVAL, "--bytes takes a size such as 4096 or 1G, not '%s'", word);
    return 0;
}

static int take_json(struct dfs_bench_options *options, const char *word, struct dfs_error *error)
{
    (void)word;
    (void)error;
    options->json = true;
    return 0;
}

static const struct rule {
    const char *name;
    take_fn *take;
    unsigned allowed, listed, required; /* The commands that take it, take a list of it, and need it. */
} rules[] = {
    {"cipher", take_cipher, SPEED | STATS | KEYSTREAM, SPEED | STATS, KEYSTREAM},
    {"sizes", take_size, SPEED, SPEED, 0},
    {"threads", take_threads, SPEED, SPEED, 0},
    {"engine", take_engine, SPEED | KEYSTREAM, 0, 0},
    {"chunk-size", take_chunk_size, SPEED, 0, 0},
    {"vector", take_vector, SPEED, 0, 0},
    {"rounds", take_rounds, SPEED, 0, 0},
    {"keys", take_keys, STATS, 0, 0},
    {"seed", take_seed, STATS, 0, 0},
    {"key", take_key, KEYSTREAM, 0, KEYSTREAM},
    {"nonce", take_nonce, KEYSTREAM, 0, KEYSTREAM},
    {"bytes", take_bytes, KEYSTREAM, 0, 0},
    {"json", take_json, SPEED | STATS, 0, 0},
};

static int apply(struct dfs_bench_options *options, const struct rule *rule, char *argument,
                 struct dfs_error *error)
{
    unsigned command = 1u << options->command;
    if (!(rule->allowed & command))
        return dfs_fail(error, -EINVAL, "%s takes no --%s", command_names[options->command], rule->name);
    if (!(rule->listed & command))
        return rule->take(options, argument, error);
    int err = 0;
    while (!err && argument)
        err = rule->take(options, strsep(&argument, ","), error);
    return err;
}

static int take_command(struct dfs_bench_options *options, int count, char **words, struct dfs_error *error)
{
    static const char names[] = "speed, stats or keystream";
    if (!count)
        return dfs_fail(error, -EINVAL, "give a command: %s", names);
    for (size_t i = 0; i < DFS_COUNT(command_names); i++) {
        if (strcmp(words[0], command_names[i]) == 0) {
            options->command = i;
            return count == 1 ? 0 : dfs_fail(error, -EINVAL, "unexpected argument '%s'", words[1]);
        }
    }
    return dfs_fail(error, -EINVAL, "unknown command '%s': use %s", words[0], names);
}

/* What an option means depends on the command, which may follow it. So this pass only finds the command. */
static bool survey(struct dfs_bench_options *options, int *status, int argc, char **argv,
                   const struct option *known)
{
    struct dfs_error error;
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, ":hV", known, NULL)) != -1;) {
        if (option >= FIRST_OPTION)
            continue;
        if (option == 'h')
            fputs(help, stdout);
        if (option == 'V')
            dfs_cli_print_version();
        *status = option == 'h' || option == 'V' ? DFS_EXIT_OK : dfs_cli_bad_option(option, argv);
        return false;
    }
    if (!take_command(options, argc - optind, argv + optind, &error))
        return true;
    *status = dfs_cli_usage("%s", error.text);
    return false;
}

static int take_options(struct dfs_bench_options *options, int argc, char **argv, const struct option *known,
                        struct dfs_error *error)
{
    bool given[DFS_COUNT(rules)] = {0};
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, ":", known, NULL)) >= FIRST_OPTION;) {
        given[option - FIRST_OPTION] = true;
        int err = apply(options, &rules[option - FIRST_OPTION], optarg, error);
        if (err)
            return err;
    }
    for (size_t i = 0; i < DFS_COUNT(rules); i++) {
        if (!given[i] && rules[i].required >> options->command & 1)
            return dfs_fail(error, -EINVAL, "%s needs --%s", command_names[options->command], rules[i].name);
    }
    if (options->command == DFS_BENCH_KEYSTREAM && options->engine == DFS_ENGINE_GPU &&
        options->keystream.cipher == DFS_PAPER_MAA)
        return dfs_fail(error, -EINVAL, "maa runs only on the CPU");
    return 0;
}

bool dfs_bench_parse(struct dfs_bench_options *options, int *status, int argc, char **argv)
{
    struct option known[DFS_COUNT(rules) + 3] = {{"help", no_argument, NULL, 'h'},
                                                 {"version", no_argument, NULL, 'V'}};
    for (size_t i = 0; i < DFS_COUNT(rules); i++) {
        int argument = rules[i].take == take_json ? no_argument : required_argument;
        known[i + 2] = (struct option){rules[i].name, argument, NULL, FIRST_OPTION + (int)i};
    }
    *options = (struct dfs_bench_options){
        .vector = dfs_vector_best(), .keys = DFS_STATS_KEYS, .keystream.len = DFS_KEYSTREAM_ENDLESS};
    if (!survey(options, status, argc, argv, known))
        return false;
    struct dfs_error error;
    if (!take_options(options, argc, argv, known, &error))
        return true;
    *status = dfs_cli_usage("%s", error.text);
    return false;
}
