#include "fs/remote/profile.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <openssl/crypto.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_LINE_LEN = 32 << 10 };

struct setting {
    char *name, *value;
};

const char *dfs_aws_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int dfs_aws_files_resolve(char out[static PATH_MAX], const struct dfs_aws_files *files, const char *path,
                          struct dfs_error *error)
{
    bool at_home = strncmp(path, "~/", 2) == 0, absolute = path[0] == '/';
    const char *base = absolute ? "" : at_home ? files->home : files->working_folder;
    if ((!absolute && !*base) ||
        snprintf(out, PATH_MAX, "%s/%s", base, path + (at_home ? 2 : absolute)) >= PATH_MAX)
        return dfs_fail(error, -EACCES, "cannot find '%.200s' in AWS's settings; give its full path", path);
    return 0;
}

/* A mount that systemd or fstab starts has no HOME. */
static void find_home(char home[static PATH_MAX])
{
    struct passwd entry, *found = NULL;
    char strings[4096];
    const char *path = dfs_aws_variable("HOME");
    if (!path && getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found) == 0 && found)
        path = found->pw_dir;
    if (path && path[0] == '/' && strlen(path) < PATH_MAX)
        stpcpy(home, path);
}

static int find_file(char out[static PATH_MAX], const struct dfs_aws_files *files, const char *variable,
                     const char *usual, struct dfs_error *error)
{
    const char *path = dfs_aws_variable(variable);
    return path || files->home[0] ? dfs_aws_files_resolve(out, files, path ? path : usual, error) : 0;
}

int dfs_aws_files_find(struct dfs_aws_files *files, struct dfs_error *error)
{
    const char *profile = dfs_aws_variable("AWS_PROFILE");
    if (!profile)
        profile = dfs_aws_variable("AWS_DEFAULT_PROFILE");
    *files = (struct dfs_aws_files){.named = profile && strcmp(profile, "default") != 0};
    if (profile && strlen(profile) >= sizeof files->profile)
        return dfs_fail(error, -EACCES, "AWS_PROFILE is over %zu bytes long; give the profile a shorter name",
                        sizeof files->profile - 1);
    stpcpy(files->profile, profile ? profile : "default");
    find_home(files->home);
    if (!getcwd(files->working_folder, sizeof files->working_folder))
        files->working_folder[0] = '\0';
    int err =
        find_file(files->credentials, files, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", error);
    return err ? err : find_file(files->config, files, "AWS_CONFIG_FILE", "~/.aws/config", error);
}

/* inih cuts lines at 200 bytes and sections' names at 50, and takes " ;" for a comment, none of which AWS
 * does. So it gets only the start of each line to find the structure, and the text is taken from `line`. */
struct reading {
    struct dfs_aws_section *section;
    const char *kind, *name; /* The wanted section is [KIND NAME], or [NAME] if `kind` is NULL. */
    FILE *file;
    bool wanted;       /* The current section is that one. */
    size_t indent;     /* That of the last setting, or MAX_LINE_LEN at the start of a section. */
    bool nested;       /* The current line is indented further. */
    const char *start; /* inih's copy of the start of `text`. */
    char *text;        /* Within `line`. */
    int err;
    char line[MAX_LINE_LEN + 2], file_buffer[4096];
};

static char *trim(char *text)
{
    size_t len = strlen(text);
    while (len && isspace((unsigned char)text[len - 1]))
        text[--len] = '\0';
    return text + strspn(text, " \t");
}

static bool is_wanted(const struct reading *reading, const char *heading)
{
    char copy[512] = "";
    size_t len = strcspn(heading, "]");
    if (len >= sizeof copy)
        return false;
    char *name = trim(memcpy(copy, heading, len));
    if (!reading->kind || (strcmp(reading->kind, "profile") == 0 && strcmp(name, "default") == 0))
        return strcmp(name, reading->name) == 0;
    len = strlen(reading->kind);
    if (strncmp(name, reading->kind, len) != 0 || !isblank((unsigned char)name[len]))
        return false;
    name = trim(name + len);
    len = strlen(name);
    if (len >= 2 && strchr("\"'", name[0]) && name[len - 1] == name[0]) {
        name[len - 1] = '\0';
        name++;
    }
    return strcmp(name, reading->name) == 0;
}

static char *next_line(char *out, int capacity, void *context)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    struct reading *reading = context;
    OPENSSL_cleanse(out, capacity);
    if (reading->err)
        return NULL;
    if (!fgets(reading->line, sizeof reading->line, reading->file)) {
        reading->err = ferror(reading->file) ? -errno : 0;
        return NULL;
    }
    if (strcspn(reading->line, "\n") > MAX_LINE_LEN) {
        reading->err = -E2BIG;
        return NULL;
    }
    char *line = reading->line;
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    char *text = trim(line);
    size_t indent = text - line;
    bool is_comment = strchr("#;", text[0]);
    reading->nested = !is_comment && indent > reading->indent;
    reading->text = reading->nested ? text - 1 : text;
    reading->start = out;
    if (!reading->nested && text[0] == '[' && strchr(text, ']')) {
        reading->wanted = is_wanted(reading, text + 1);
        reading->section->found |= reading->wanted;
        reading->indent = MAX_LINE_LEN;
        snprintf(out, capacity, "[section]\n");
        return out;
    }
    if (!reading->nested && !is_comment)
        reading->indent = indent;
    snprintf(out, capacity, "%.*s\n", capacity - 3, reading->text);
    return out;
}

static int add_setting(struct dfs_aws_section *section, const char *outer, const char *name,
                       const char *value)
{
    struct setting setting = {0};
    if (asprintf(&setting.name, "%s%s%s", outer ? outer : "", outer ? "." : "", name) < 0)
        return -ENOMEM;
    setting.value = strdup(value);
    if (setting.value && dfs_array_push(&section->settings, &setting) == 0)
        return 0;
    if (setting.value)
        OPENSSL_cleanse(setting.value, strlen(value));
    free(setting.value);
    free(setting.name);
    return -ENOMEM;
}

static int take_setting(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    struct reading *reading = context;
    if (!reading->wanted)
        return 1;
    char *whole = reading->text + (value - reading->start);
    char *equals = strchr(whole, '=');
    if (!reading->nested) {
        reading->err = add_setting(reading->section, NULL, name, trim(whole));
    } else if (equals) {
        *equals = '\0';
        reading->err = add_setting(reading->section, name, trim(whole), trim(equals + 1));
    }
    return 1;
}

static int read_section(struct dfs_aws_section *section, const char *path, const char *kind, const char *name,
                        struct dfs_error *error)
{
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading)
        return dfs_fail(error, -ENOMEM, "out of memory");
    reading->section = section;
    reading->kind = kind;
    reading->name = name;
    reading->indent = MAX_LINE_LEN;
    reading->file = fopen(path, "re");
    int bad_line = 0, err = reading->file || errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
    if (reading->file) {
        setvbuf(reading->file, reading->file_buffer, _IOFBF, sizeof reading->file_buffer);
        bad_line = ini_parse_stream(next_line, reading, take_setting, reading);
        err = reading->err;
        fclose(reading->file);
    }
    OPENSSL_cleanse(reading, sizeof *reading);
    free(reading);

    if (err == -ENOMEM || bad_line < 0)
        return dfs_fail(error, -ENOMEM, "out of memory");
    if (err == -E2BIG)
        return dfs_fail(error, -EACCES, "%s has a line of over %d bytes; correct the file", path,
                        MAX_LINE_LEN);
    if (err)
        return dfs_fail(error, -EACCES, "cannot read %s: %s; make it readable, or name another file in %s",
                        path, strerror(-err), kind ? "AWS_CONFIG_FILE" : "AWS_SHARED_CREDENTIALS_FILE");
    if (bad_line)
        return dfs_fail(error, -EACCES, "line %d of %s is neither [SECTION] nor NAME = VALUE; correct it",
                        bad_line, path);
    return 0;
}

const char *dfs_aws_section_get(const struct dfs_aws_section *section, const char *name)
{
    const struct setting *settings = section->settings.items;
    for (size_t i = section->settings.count; i-- > 0;)
        if (strcasecmp(settings[i].name, name) == 0)
            return settings[i].value[0] ? settings[i].value : NULL;
    return NULL;
}

const char *dfs_aws_profile_get(const struct dfs_aws_profile *profile, const char *name)
{
    const char *value = dfs_aws_section_get(&profile->credentials, name);
    return value ? value : dfs_aws_section_get(&profile->config, name);
}

int dfs_aws_profile_read(struct dfs_aws_profile *profile, const struct dfs_aws_files *files,
                         struct dfs_error *error)
{
    *profile = (struct dfs_aws_profile){0};
    int err = read_section(&profile->credentials, files->credentials, NULL, files->profile, error);
    if (!err)
        err = read_section(&profile->config, files->config, "profile", files->profile, error);
    if (!err && files->named && !profile->credentials.found && !profile->config.found)
        err = dfs_fail(error, -EACCES, "the profile '%s' is in neither %s nor %s; correct AWS_PROFILE",
                       files->profile, files->credentials, files->config);
    const char *services = dfs_aws_profile_get(profile, "services");
    if (!err && services)
        err = read_section(&profile->services, files->config, "services", services, error);
    if (!err && services && !profile->services.found)
        err = dfs_fail(error, -EACCES, "%s has no [services %s], which the profile '%s' names; add it",
                       files->config, services, files->profile);
    if (err)
        dfs_aws_profile_free(profile);
    return err;
}

static void free_section(struct dfs_aws_section *section)
{
    struct setting *settings = section->settings.items;
    for (size_t i = 0; i < section->settings.count; i++) {
        OPENSSL_cleanse(settings[i].value, strlen(settings[i].value));
        free(settings[i].value);
        free(settings[i].name);
    }
    free(settings);
    *section = (struct dfs_aws_section){0};
}

void dfs_aws_profile_free(struct dfs_aws_profile *profile)
{
    free_section(&profile->credentials);
    free_section(&profile->config);
    free_section(&profile->services);
}
