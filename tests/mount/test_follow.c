/* Read-only mounts of a copy, while it is brought up to date. The volume "orig" is mounted on "src", and its
 * copy "vol" on "mnt". */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/mount/files.h"

/* All that a user can see of a tree, through whatever the kernel has cached. */
#define SURVEY                                                                                               \
    "survey() (cd $1 && find . -printf '%%p %%y %%m %%n %%s %%i %%T@ %%C@ %%l\\n' | sort && "                \
    "find . -type f | sort | xargs cksum); "

static void mount_source(void)
{
    need_fuse();
    shell("mv vol orig && mkdir src && " DYNAFS "orig src");
}

static void mount_copy(const char *options)
{
    shell("dynafs-copy src vol");
    mount_logged(options);
}

/* The source's own generation is no guide, since its cleaner may commit again. */
static void copy_and_await_move(void)
{
    shell("dynafs-copy --json src vol | grep -o '\"generation\": [0-9]*' >copied");
    eventually("dynafs --status --json mnt | grep -wFf copied");
}

static void await_same_tree(void)
{
    shell(SURVEY "survey src >wanted; for _ in $(seq 300); do survey mnt 2>&1 | cmp -s wanted && exit; "
                 "sleep 0.05; done; survey mnt | diff wanted -");
}

static void update(void)
{
    copy_and_await_move();
    await_same_tree();
}

static void finish(void)
{
    shell("dynafs --unmount src && ! grep -i 'stay\\|damage\\|cannot' log");
    unmount_volume();
}

static void follow_needs_ro(void **state)
{
    (void)state;
    expect(2, "use -o ro,follow", DYNAFS "-o follow vol mnt");
    expect(2, "not both", DYNAFS "-o ro,follow,line=0123456789abcdef vol mnt");
}

static size_t cached_pages(const char *path, size_t len)
{
    int fd = open_file(path, O_RDONLY);
    void *map = mmap(NULL, len, PROT_READ, MAP_SHARED, fd, 0);
    unsigned char resident[MIB / PAGE] = {0};
    succeeds(mincore(map, len, resident));
    munmap(map, len);
    close(fd);
    size_t count = 0;
    for (size_t i = 0; i < sizeof resident; i++)
        count += resident[i] & 1;
    return count;
}

static void every_cache_shows_the_new_commit(void **state)
{
    (void)state;
    static uint8_t old[MIB], new[MIB];
    fill(old, MIB, 1);
    fill(new, MIB, 2);
    mount_source();
    write_file("src/same", old, MIB);
    write_file("src/written", old, MIB);
    shell("cd src && mkdir -p a/b gone/deep c && seq 500 | (cd c && xargs touch) && echo 1 >a/b/f && "
          "echo 2 >gone/deep/f && echo 3 >grows && seq 9999 >shrinks && ln -s same link && echo 4 >kind");
    mount_copy("-o ro,follow");
    await_same_tree();
    shell("! test -e mnt/new && ! test -e mnt/.dynafs");
    int fd = open_file("mnt/written", O_RDONLY);
    uint8_t *map = mmap(NULL, MIB, PROT_READ, MAP_SHARED, fd, 0);
    assert_memory_equal(map, old, MIB);

    /* With the size and the time as they were, the kernel has no reason of its own to drop the pages. */
    struct stat before = stat_of("src/written");
    int source = open_file("src/written", O_WRONLY);
    write_at(source, new, MIB, 0);
    succeeds(futimens(source, (struct timespec[]){before.st_atim, before.st_mtim}));
    close(source);
    shell("cd src && mv a/b c/ && rm -r gone kind c/7 && mkdir kind && echo 5 >new && seq 9999 >>grows && "
          "echo 6 >shrinks && ln -sf new link && chmod 600 same && dynafs-snapshot create . first");
    bool was_cached = cached_pages("mnt/same", MIB);
    copy_and_await_move();
    eventually("test $(stat -c %a mnt/same) = 600");
    assert_true(!was_cached || cached_pages("mnt/same", MIB));
    await_same_tree();
    assert_true(range_holds(fd, new, MIB, 0));
    assert_memory_equal(map, new, MIB);
    munmap(map, MIB);
    close(fd);
    shell("test $(ls mnt/.dynafs/snapshots) = first && cmp src/new mnt/.dynafs/snapshots/first/new");

    shell("echo 7 >src/new && dynafs-snapshot create src second && dynafs --unmount src && "
          "dynafs-snapshot rollback --passfile pw orig first && " DYNAFS "orig src && "
          "dynafs-snapshot delete src first");
    update();
    eventually("ls mnt/.dynafs/snapshots >names && grep second names && ! grep -x first names");
    shell("grep 5 mnt/new && grep 7 mnt/.dynafs/snapshots/second/new");
    finish();
}

static void access_follows_the_new_acl(void **state)
{
    (void)state;
    need_root();
    need_program("setfacl");
    mount_source();
    shell("chmod 755 src && echo 1 >src/f && chmod 640 src/f && setfacl -m u:4321:r src/f");
    mount_copy("-o ro,follow,allow_other");
    shell(AS_GUEST "cat mnt/f && setfacl -m u:4321:- -m m::r src/f");
    update();
    eventually("! " AS_GUEST "cat mnt/f");
    finish();
}

static void a_deleted_file_is_kept_only_while_it_is_open(void **state)
{
    (void)state;
    static uint8_t bytes[MIB];
    fill(bytes, MIB, 1);
    mount_source();
    write_file("src/open", bytes, MIB);
    write_file("src/closed", bytes, MIB);
    shell("mkdir src/dir");
    mount_copy("-o ro,follow");
    shell("find vol/data -type f >first && cksum mnt/closed");
    int fd = open_file("mnt/open", O_RDONLY), dir = open_file("mnt/dir", O_RDONLY);
    shell("cd src && rm closed && rmdir dir && echo new >new && mv new open && cd .. && dynafs --unmount src "
          "&& " DYNAFS "orig src");
    update();
    shell("dynafs-copy src vol && xargs ls <first");
    assert_true(range_holds(fd, bytes, MIB, 0));
    fails_with(ESTALE, openat(dir, "name", O_RDONLY | O_CLOEXEC));
    close(fd);
    close(dir);
    eventually("dynafs-copy src vol && ! xargs ls <first");
    finish();
}

static void replace_files(unsigned version)
{
    shell("cd src && for i in 1 2 3 4; do seq 50000 | sed 's/.*/%u/' >t && mv t $i; done", version);
}

/* Each update replaces every file, so a reader must find one whole version under each name. */
static void readers_are_not_disturbed_by_moves(void **state)
{
    (void)state;
    mount_source();
    replace_files(0);
    mount_copy("-o ro,follow");
    shell("for r in 1 2 3; do (while ! test -e stop; do for i in 1 2 3 4; do ls -l mnt >/dev/null && "
          "uniq -c mnt/$i; done; done >seen$r 2>&1; touch done$r) >/dev/null 2>&1 & done");
    for (unsigned round = 1; round <= 2; round++) {
        replace_files(round);
        update();
    }
    shell("touch stop");
    eventually("ls done1 done2 done3");
    shell("! grep -v '^ *50000 [012]$' seen?");
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mount_test(follow_needs_ro),
        mount_test(every_cache_shows_the_new_commit),
        mount_test(access_follows_the_new_acl),
        mount_test(a_deleted_file_is_kept_only_while_it_is_open),
        mount_test(readers_are_not_disturbed_by_moves),
    };
    return run_mount_tests(tests);
}
