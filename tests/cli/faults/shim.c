/* Loaded with LD_PRELOAD, this makes the real binary meet a fault at a chosen step. A step is a call that changes
 * something below FAULT_DIR.
 *
 *   FAULT_LOG    a file that gets a line for each step; its lines are the count, so children share it
 *   FAULT        kill, interrupt, full or deny
 *   FAULT_STEP   the first step that the fault meets, from 1
 *   FAULT_DENY   for deny, the folder whose entries cannot change
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define RECORD 512
enum { TAKES_ROOM = 1, CHANGES_FOLDER = 2 };

static int is(const char *fault) { return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }

/* The path of `name` in the folder `fd`, or of `fd` itself. */
static void locate(int fd, const char *name, char *path) {
    char link[64], base[RECORD] = "";
    if (name && name[0] == '/') {
        snprintf(path, 2 * RECORD, "%s", name);
        return;
    }
    if (fd == AT_FDCWD) snprintf(link, sizeof link, "/proc/self/cwd");
    else snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, base, sizeof base - 1) < 0) base[0] = 0;
    snprintf(path, 2 * RECORD, name ? "%s/%s" : "%s", base, name);
}

/* Records have one length and are appended, so the offset after one is its number. */
static long count(const char *call, const char *path) {
    char line[RECORD + 1];
    snprintf(line, sizeof line, "%-8.8s%-*.*s\n", call, RECORD - 9, RECORD - 9, path);
    int log = syscall(SYS_openat, AT_FDCWD, getenv("FAULT_LOG"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    syscall(SYS_write, log, line, RECORD);
    long number = lseek(log, 0, SEEK_CUR) / RECORD;
    close(log);
    return number;
}

/* Returns 0 if the call may go on. A kill in a write leaves half of it. */
static int step(const char *call, int traits, int fd, const char *name, const void *bytes, size_t length) {
    char path[2 * RECORD];
    const char *dir = getenv("FAULT_DIR"), *denied = getenv("FAULT_DENY");
    locate(fd, name, path);
    if (!dir || strncmp(path, dir, strlen(dir))) return 0;
    long number = count(call, path), chosen = getenv("FAULT_STEP") ? atol(getenv("FAULT_STEP")) : 0;
    if (is("kill") && number >= chosen) {
        if (bytes) syscall(SYS_write, fd, bytes, length / 2);
        raise(SIGKILL);
    }
    if (is("interrupt") && number == chosen) {
        kill(atoi(getenv("FAULT_PID")), SIGINT);
        usleep(20000);
    }
    if (is("full") && number >= chosen && traits & TAKES_ROOM) return errno = ENOSPC, -1;
    *strrchr(path, '/') = 0;
    if (is("deny") && traits & CHANGES_FOLDER && !strcmp(path, denied)) return errno = EACCES, -1;
    return 0;
}

__attribute__((constructor)) static void remember_first_process(void) {
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    setenv("FAULT_PID", pid, 0);
}

/* The system reports a name that is taken or missing before it looks at room or rights. */
static int exists(int fd, const char *name) { return !faccessat(fd, name, F_OK, AT_SYMLINK_NOFOLLOW); }

#define OPEN(function)                                                                                    \
    int function(const char *name, int flags, ...) {                                                      \
        va_list rest;                                                                                     \
        va_start(rest, flags);                                                                            \
        int mode = flags & O_CREAT ? va_arg(rest, int) : 0;                                               \
        va_end(rest);                                                                                     \
        if (flags & O_CREAT && step("create", TAKES_ROOM | CHANGES_FOLDER, AT_FDCWD, name, 0, 0)) return -1; \
        return REAL(function)(name, flags, mode);                                                         \
    }
OPEN(open)
OPEN(open64)

ssize_t write(int fd, const void *bytes, size_t length) {
    return step("write", TAKES_ROOM, fd, 0, bytes, length) ?: REAL(write)(fd, bytes, length);
}
int fsync(int fd) {
    struct stat file;
    return step("sync", !fstat(fd, &file) && S_ISREG(file.st_mode) ? TAKES_ROOM : 0, fd, 0, 0, 0) ?: REAL(fsync)(fd);
}
int mkdir(const char *name, mode_t mode) {
    if (!exists(AT_FDCWD, name) && step("mkdir", TAKES_ROOM | CHANGES_FOLDER, AT_FDCWD, name, 0, 0)) return -1;
    return REAL(mkdir)(name, mode);
}
int rename(const char *from, const char *to) {
    return step("rename", CHANGES_FOLDER, AT_FDCWD, to, 0, 0) ?: REAL(rename)(from, to);
}
int renameat(int from_fd, const char *from, int to_fd, const char *to) {
    return step("rename", CHANGES_FOLDER, to_fd, to, 0, 0) ?: REAL(renameat)(from_fd, from, to_fd, to);
}
int unlinkat(int fd, const char *name, int flags) {
    if (exists(fd, name) && step("remove", CHANGES_FOLDER, fd, name, 0, 0)) return -1;
    return REAL(unlinkat)(fd, name, flags);
}
int unlink(const char *name) { return unlinkat(AT_FDCWD, name, 0); }
int rmdir(const char *name) { return unlinkat(AT_FDCWD, name, AT_REMOVEDIR); }
