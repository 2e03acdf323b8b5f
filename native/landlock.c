/* Which files a confined process can open. The kernel's interface is spelled out here, so that hive
 * builds against headers older than the kernel that it runs on. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "confine.h"

enum { CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF };
enum { ASK_VERSION = 1, PATH_BENEATH = 1 };
enum {
    WRITE_FILE = 1 << 1,
    READ_FILE = 1 << 2,
    READ_DIR = 1 << 3,
    REMOVE_DIR = 1 << 4,
    REMOVE_FILE = 1 << 5,
    MAKE_DIR = 1 << 7,
    MAKE_FILE = 1 << 8,
    REFER = 1 << 13,    /* from version 2 */
    TRUNCATE = 1 << 14, /* from version 3; before it, seccomp.c closes the gap */
    READ = READ_FILE | READ_DIR,
    OWN = READ | WRITE_FILE | REMOVE_DIR | REMOVE_FILE | MAKE_DIR | MAKE_FILE | REFER | TRUNCATE,
};

struct __attribute__((packed)) path_beneath {
    uint64_t rights;
    int32_t fd;
};

int hive_landlock_abi(void) { return (int)syscall(CREATE_RULESET, NULL, 0, ASK_VERSION); }

static void close_keeping_errno(int fd) {
    int reason = errno;
    close(fd);
    errno = reason;
}

static bool allow(int ruleset, const char *path, uint64_t rights) {
    struct stat about;
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == EACCES; /* then it stays forbidden */
    bool is_folder = !fstat(fd, &about) && S_ISDIR(about.st_mode);
    struct path_beneath rule = {is_folder ? rights : rights & (READ_FILE | WRITE_FILE), fd};
    bool added = !syscall(ADD_RULE, ruleset, PATH_BENEATH, &rule, 0);
    close_keeping_errno(fd);
    return added;
}

const char *restrict_files(char *const *readable, const char *scratch) {
    int abi = hive_landlock_abi();
    uint64_t handled = (abi >= 3 ? TRUNCATE << 1 : abi == 2 ? TRUNCATE : REFER) - 1; /* all that it knows */
    int ruleset = (int)syscall(CREATE_RULESET, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return "landlock_create_ruleset";
    bool added = allow(ruleset, scratch, OWN & handled) && allow(ruleset, "/dev/null", READ | WRITE_FILE);
    while (added && *readable)
        added = allow(ruleset, *readable++, READ);
    const char *failed = !added                               ? "landlock_add_rule"
                         : syscall(RESTRICT_SELF, ruleset, 0) ? "landlock_restrict_self"
                                                              : NULL;
    close_keeping_errno(ruleset);
    return failed;
}
