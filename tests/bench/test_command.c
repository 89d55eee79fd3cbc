/* dynafs-bench as a user runs it. */
#include "tests/cli/shell.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>

#define KEY                                                                                                  \
    "7c7e57fcd06e9673dd6cbff5afb8571eb69246b8ac91b330149d547f649e73d2"                                       \
    "579fde0056332ef389afc1667f968ca2fc1f074d8b73b152bc6e28955ea5b5ec"
#define NONCE_TAIL                                                                                           \
    "96a2f58d2234daafa88732ac23855be721ade936de40922ca8db6f9702aba2"                                         \
    "1d4329f33468b0040053d58748f231a7cfa8ce3d6b597f11095ed15a71ad5685"
#define KEYSTREAM "dynafs-bench keystream --key " KEY " --nonce 13" NONCE_TAIL " --cipher "

/* The known answers are hashes of the ciphertext of a message whose byte i is i mod 251. */
static void assert_keystream(const char *cipher, size_t len, const char *sha256)
{
    char command[512];
    snprintf(command, sizeof command, KEYSTREAM "%s --bytes %zu > stream", cipher, len);
    expect(0, "", command);
    uint8_t *bytes = test_malloc(len + 1), digest[SHA256_DIGEST_LENGTH], answer[sizeof digest];
    FILE *file = fopen("stream", "re");
    assert_int_equal(fread(bytes, 1, len + 1, file), len);
    fclose(file);
    for (size_t i = 0; i < len; i++)
        bytes[i] ^= i % 251;
    assert_true(OPENSSL_hexstr2buf_ex(answer, sizeof answer, NULL, sha256, '\0'));
    assert_memory_equal(SHA256(bytes, len, digest), answer, sizeof answer);
    test_free(bytes);
}

static void keystreams_give_the_known_answers(void **state)
{
    (void)state;
    assert_keystream("meaa", 200003, "816411e7a3ea0721949d5f25be5551f7bc3c11320a5dd200a168a60e62646583");
    assert_keystream("maa", 1048581, "86530caac95b56d56d00776b217501faf93f32e77c125b2c6506c7e356dc0288");
    assert_keystream("orsca", 200003, "351fb082c727bb83d7b0e649e9340c582ce608faab0aec93d6ea04365f849e3e");
    assert_keystream("plbc", 1048581, "2c4816b5bfbfaea22d094aa74a982517d179e5aa08fd0d0a5a82ab83cc0955d4");
    expect(0, "", KEYSTREAM "orsca --bytes 0 > stream && test ! -s stream");
}

static void endless_orsca_takes_the_next_nonce_for_each_message(void **state)
{
    (void)state;
    expect(0, "", KEYSTREAM "orsca --bytes 16M > two");
    expect(0, "", KEYSTREAM "orsca --bytes 16M --nonce 14" NONCE_TAIL " >> two");
    expect(0, "", KEYSTREAM "orsca | head -c 32M | cmp - two");
}

static void a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not(void **state)
{
    (void)state;
    expect_line(0, "status 0", "(" KEYSTREAM "meaa; echo status $? >&2) | head -c 10 > /dev/null");
    expect_line(1, "No space left", KEYSTREAM "meaa > /dev/full");
}

static void a_terminal_gets_no_binary(void **state)
{
    (void)state;
    struct terminal terminal;
    terminal_start(&terminal, KEYSTREAM "meaa --bytes 100");
    assert_int_equal(terminal_finish(&terminal), 1);
    assert_ptr_equal(strstr(terminal.screen, "dynafs-bench: a keystream is binary"), terminal.screen);
}

static void each_mistake_gets_one_line(void **state)
{
    (void)state;
    expect_line(2, "give a command", "dynafs-bench");
    expect_line(2, "unknown command 'fast'", "dynafs-bench fast");
    expect_line(2, "unexpected argument 'maa'", "dynafs-bench speed maa");
    expect_line(2, "unknown option '--fast'", "dynafs-bench speed --fast");
    expect_line(2, "unknown cipher 'des'", "dynafs-bench speed --cipher maa,des");
    expect_line(2, "unknown cipher 'des'", "dynafs-bench stats --cipher des");
    expect_line(2, "unknown cipher 'maa,meaa'", KEYSTREAM "maa,meaa");
    expect_line(2, "unknown engine", "dynafs-bench speed --engine tpu");
    expect_line(2, "unknown vector code", "dynafs-bench speed --vector mmx");
    expect_line(2, "--sizes takes", "dynafs-bench speed --sizes 16K,0");
    expect_line(2, "--chunk-size takes", "dynafs-bench speed --chunk-size 12K");
    expect_line(2, "--threads takes", "dynafs-bench speed --threads 1,");
    expect_line(2, "at most 32", "dynafs-bench speed --threads $(seq -s, 33)");
    expect_line(2, "--keys takes", "dynafs-bench stats --keys 1");
    expect_line(2, "stats takes no --sizes", "dynafs-bench --sizes 1M stats");
    expect_line(2, "keystream needs --nonce", "dynafs-bench keystream --cipher maa --key " KEY);
    expect_line(2, "--key takes exactly 128 hex digits", KEYSTREAM "maa --key 00");
    expect_line(2, "--key takes exactly 128 hex digits", KEYSTREAM "maa --key " KEY "00");
    expect_line(2, "--nonce takes exactly 128 hex digits", KEYSTREAM "maa --nonce 1g" NONCE_TAIL);
    expect_line(2, "only on the CPU", KEYSTREAM "maa --engine gpu");
    expect_line(1, "no GPU", "CUDA_VISIBLE_DEVICES= dynafs-bench speed --engine gpu");
    expect_line(1, "no GPU", "CUDA_VISIBLE_DEVICES= " KEYSTREAM "meaa --bytes 1 --engine gpu");
}

#define SPEED "dynafs-bench speed --engine cpu --sizes 16K --threads 1 --rounds 1 "

static void a_volume_cipher_chooses_its_suites_and_the_reference_comes_too(void **state)
{
    (void)state;
    expect_line(0, "openssl-gcm meaa meaa+gcm maa+gcm\n",
                SPEED "--cipher meaa --json | sed -n 's/.*\"name\": \"\\([^\"]*\\).*/\\1/p' | xargs");
    expect(0, "MAA alone / OpenSSL", SPEED "--cipher maa --vector plain --chunk-size 16K");
    expect(0, "Chunks of 4 KiB", SPEED "--cipher meaa");
    expect(0, "baseline fastest-gcm", SPEED "--cipher baseline");
}

static void stats_ends_with_the_findings(void **state)
{
    (void)state;
    expect(0, "2 of  2          0 of  2", "dynafs-bench stats --keys 2 --seed 1 > out && tail -n 2 out");
    expect(0, "\"keys\": 2, \"held_bare\": 2, \"held_in_envelope\": 0}\n  ]\n}\n",
           "dynafs-bench stats --cipher plbc --keys 2 --seed 1 --json > out && tail -n 3 out");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(keystreams_give_the_known_answers),
        scratch_test(endless_orsca_takes_the_next_nonce_for_each_message),
        scratch_test(a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not),
        scratch_test(a_terminal_gets_no_binary),
        scratch_test(each_mistake_gets_one_line),
        scratch_test(a_volume_cipher_chooses_its_suites_and_the_reference_comes_too),
        scratch_test(stats_ends_with_the_findings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
