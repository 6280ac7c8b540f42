/* Using hgc as a person would: shell commands in an empty folder, with the built hgc on PATH and
 * $SOURCE naming the source tree.
 *
 *     TestSuite(cli, .init = enter_scratch, .fini = leave_scratch);
 *     put_file("g.json", JSON({...}));
 *     shell_ok("hgc compile g.json --arch gfx942 -o m.hgc");
 *     shell_fails(2, "needs --arch", "hgc compile g.json -o m.hgc"); */
#ifndef HGC_TESTS_SUPPORT_SHELL_H
#define HGC_TESTS_SUPPORT_SHELL_H

#include <criterion/criterion.h>
#include <glib.h>

void enter_scratch(void);
void leave_scratch(void);

/* Enters a scratch folder with copies of these from tests/samples/:
 *   relu.json     one map kernel;
 *   two.json      a workspace between kernels, a scalar, a symbolic dimension and a large uid;
 *   hostile.json  names that would be code, markup or paths if they were pasted anywhere. */
void enter_samples(void);

void put_file(const char *path, const char *text);

/* The texts last for the rest of the test. */
typedef struct {
    int status; /* 128 plus the signal, if one ended it */
    const char *out, *err;
    double seconds; /* of processor time, its children's included */
} Ran;

/* Runs under `sh -e`. */
Ran shell(const char *script);

/* Fails the test unless the script succeeds. Returns its standard output. */
const char *shell_ok(const char *script);

/* Fails the test unless the script ends with `status` and has `message` on standard error. */
void shell_fails(int status, const char *message, const char *script);

/* Fails the test unless `text` holds `part`. */
void assert_holds(const char *text, const char *part);

#endif
