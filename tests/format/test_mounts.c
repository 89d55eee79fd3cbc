/* The commands open the committed samples, and refuse by name what a later format may add to them. */
#include "tests/mount/rig.h"

#define SCRIPT(name) "'" PYTHON "' -B '" READER "/" name "' "
#define READ_VOLUME SCRIPT("read_volume.py") "--password-file pw vol out"

static const char *const samples[] = {"closed", "crashed", "patched"};

enum { SAMPLE_COUNT = sizeof samples / sizeof *samples };

/* Puts a copy in "vol", with its password in "pw" and its listing in "expected". */
static void take_sample(const char *name)
{
    shell("from='%s' name=%s && rm -r vol && cp -r \"$from/$name\" vol && cp \"$from/password\" pw && "
          "cp \"$from/$name.txt\" expected && chmod -R u+w .",
          SAMPLES, name);
}

static void assert_mount_lists_as_expected(void)
{
    shell("%s mnt | diff expected -", SCRIPT("listing.py"));
}

static void each_kind_of_key_checks_each_sample_clean(void **state)
{
    (void)state;
    for (unsigned i = 0; i < SAMPLE_COUNT; i++) {
        take_sample(samples[i]);
        shell(FSCK "vol");
        shell("dynafs-fsck --keyfile '%s/keyfile' vol", SAMPLES);
        shell("dynafs-fsck --passfile '%s/recovery-key' vol", SAMPLES);
        shell("dynafs-fsck --no-key vol");
    }
}

static void a_read_only_mount_shows_everything_and_changes_nothing(void **state)
{
    (void)state;
    for (unsigned i = 0; i < SAMPLE_COUNT; i++) {
        take_sample(samples[i]);
        mount_volume("-o ro");
        assert_mount_lists_as_expected();
        unmount_volume();
        shell("diff -r '%s/%s' vol", SAMPLES, samples[i]);
    }
}

static void a_copy_of_each_sample_shows_everything(void **state)
{
    (void)state;
    for (unsigned i = 0; i < SAMPLE_COUNT; i++) {
        take_sample(samples[i]);
        if (strcmp(samples[i], "crashed") == 0 || strcmp(samples[i], "patched") == 0) {
            expect_line(3, "dynafs-fsck --repair", "dynafs-copy vol copy");
            shell(FSCK "--repair vol || [ $? = 1 ]");
        }
        shell("dynafs-copy vol copy && rm -r vol && mv copy vol");
        mount_volume("-o ro");
        assert_mount_lists_as_expected();
        unmount_volume();
    }
}

static void a_writable_mount_keeps_everything_and_takes_more(void **state)
{
    (void)state;
    for (unsigned i = 0; i < SAMPLE_COUNT; i++) {
        take_sample(samples[i]);
        mount_volume("");
        assert_mount_lists_as_expected();
        shell("head -c 100000 /dev/urandom >new && cp new mnt/zzz && %s mnt >listed", SCRIPT("listing.py"));
        /* The top folder's times have changed, and the new name sorts last. */
        shell("sed '1d;$d' listed >old && sed 1d expected | diff - old && mv listed expected");
        remount();
        assert_mount_lists_as_expected();
        unmount_volume();
        shell("%s && cmp new out/zzz && chmod -R u+rwX out && rm -r out", READ_VOLUME);
    }
}

static void add_to_sample(const char *name, const char *novelty)
{
    take_sample(name);
    shell("%s pw vol %s && rm -rf before out && cp -r vol before", SCRIPT("novelty.py"), novelty);
}

static void assert_refused(const char *name, const char *novelty, const char *words)
{
    add_to_sample(name, novelty);
    expect_line(1, words, READ_VOLUME);
    expect(8, words, FSCK "vol");
    expect(8, words, FSCK "--repair vol");
    need_fuse();
    expect_line(1, words, DYNAFS "vol mnt");
    expect_line(1, words, DYNAFS "-o ro vol mnt");
    shell("diff -r before vol");
}

static void a_newer_format_is_refused_by_name(void **state)
{
    (void)state;
    assert_refused("closed", "header-format", "format 2");
}

static void an_incompatible_feature_in_the_header_is_refused_by_name(void **state)
{
    (void)state;
    assert_refused("closed", "header-incompatible", "incompatible feature 5");
}

/* The newest root is the head's checkpoint in one sample, and a later commit in the others. To fall back on
 * its parent would lose a commit. */
static void an_incompatible_feature_in_a_root_is_refused_by_name(void **state)
{
    (void)state;
    for (unsigned i = 0; i < SAMPLE_COUNT; i++)
        assert_refused(samples[i], "root-incompatible", "incompatible feature 5");
}

static void a_read_only_feature_forbids_only_changes(void **state)
{
    (void)state;
    const char *novelties[] = {"header-read-only", "root-read-only"};
    for (unsigned i = 0; i < 2 * SAMPLE_COUNT; i++) {
        add_to_sample(samples[i / 2], novelties[i % 2]);
        mount_volume("-o ro");
        assert_mount_lists_as_expected();
        unmount_volume();
        expect_line(1, "read-only feature 5", DYNAFS "vol mnt");
        shell(FSCK "--repair vol; diff -r before vol");
    }
}

static void a_read_only_feature_in_the_header_forbids_changing_keys(void **state)
{
    (void)state;
    add_to_sample("closed", "header-read-only");
    expect(1, "read-only feature 5", "dynafs-key remove --passfile pw vol");
    expect(1, "read-only feature 5", "dynafs-key recovery --passfile pw vol >key");
    shell("diff -r before vol && test ! -s key");
}

static void compatible_features_and_unknown_records_are_passed_over(void **state)
{
    (void)state;
    for (unsigned i = 0; i < SAMPLE_COUNT; i++) {
        add_to_sample(samples[i], "header-compatible root-compatible root-record");
        shell("%s", READ_VOLUME);
        mount_volume("");
        assert_mount_lists_as_expected();
        unmount_volume();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(each_kind_of_key_checks_each_sample_clean),
        mount_test(a_read_only_mount_shows_everything_and_changes_nothing),
        mount_test(a_copy_of_each_sample_shows_everything),
        mount_test(a_writable_mount_keeps_everything_and_takes_more),
        mount_test(a_newer_format_is_refused_by_name),
        mount_test(an_incompatible_feature_in_the_header_is_refused_by_name),
        mount_test(an_incompatible_feature_in_a_root_is_refused_by_name),
        mount_test(a_read_only_feature_forbids_only_changes),
        mount_test(a_read_only_feature_in_the_header_forbids_changing_keys),
        mount_test(compatible_features_and_unknown_records_are_passed_over),
    };
    return run_mount_tests(tests);
}
