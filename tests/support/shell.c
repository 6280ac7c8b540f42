#include "support/shell.h"

#include "base/file.h"

#include <glib/gstdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

static char *scratch;
static GPtrArray *texts;

void enter_scratch(void)
{
    scratch = g_dir_make_tmp("hgc-test-XXXXXX", NULL);
    cr_assert(scratch && g_chdir(scratch) == 0);
    g_autofree char *path = g_strconcat(BUILD_DIR, ":", g_getenv("PATH"), NULL);
    g_setenv("PATH", path, true);
    g_setenv("SOURCE", SOURCE_DIR, true);
    /* What the make that runs the tests, or the person, would pass down. */
    const char *const inherited[] = {"HGC_ARCH", "MAKEFLAGS", "MAKELEVEL", "MFLAGS"};
    for (size_t i = 0; i < G_N_ELEMENTS(inherited); i++)
        g_unsetenv(inherited[i]);
}

void enter_samples(void)
{
    enter_scratch();
    shell_ok("for name in relu two hostile; do cp \"$SOURCE/tests/samples/$name.json\" .; done");
}

void leave_scratch(void)
{
    char *argv[] = {"rm", "-rf", scratch, NULL};
    g_spawn_sync("/", argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, NULL, NULL);
    g_clear_pointer(&scratch, g_free);
    g_clear_pointer(&texts, g_ptr_array_unref);
}

void put_file(const char *path, const char *text)
{
    cr_assert(file_write(path, text, strlen(text), &(Diag){0}));
}

static double seconds_of_children(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

Ran shell(const char *script)
{
    char *argv[] = {"/bin/sh", "-ec", (char *)script, NULL}, *out, *err;
    int status;
    double before = seconds_of_children();
    cr_assert(g_spawn_sync(NULL, argv, NULL, 0, NULL, NULL, &out, &err, &status, NULL));
    if (!texts)
        texts = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(texts, out);
    g_ptr_array_add(texts, err);
    return (Ran){WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), out, err,
                 seconds_of_children() - before};
}

const char *shell_ok(const char *script)
{
    Ran ran = shell(script);
    cr_assert_eq(ran.status, 0, "%s\nended with %d:\n%s%s", script, ran.status, ran.out, ran.err);
    return ran.out;
}

void shell_fails(int status, const char *message, const char *script)
{
    Ran ran = shell(script);
    cr_assert(ran.status == status && strstr(ran.err, message),
              "%s\nshould end with %d and \"%s\", but ended with %d:\n%s", script, status, message,
              ran.status, ran.err);
}

void assert_holds(const char *text, const char *part)
{
    cr_assert(strstr(text, part), "no \"%s\" in:\n%.4000s", part, text);
}
