#include "base/memory.h"

#include "base/file.h"

#include <cJSON.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* It allocates nothing, and may run in a signal handler. */
void memory_give_up(void)
{
    static const char message[] = "hgc: error: out of memory\n";
    file_write_descriptor(STDERR_FILENO, message, sizeof message - 1);
    file_abandon_writes();
    _exit(STATUS_ENVIRONMENT);
}

static void on_glib_error(const char *domain, GLogLevelFlags level, const char *message, void *data)
{
    if (!message || strstr(message, "failed to allocate") || strstr(message, "creating thread"))
        memory_give_up();
    g_log_default_handler(domain, level, message, data);
}

/* GLib's slices and its string formatting abort without going through its log. */
static void on_abort(int number G_GNUC_UNUSED)
{
    if (errno == ENOMEM)
        memory_give_up();
}

void memory_report_exhaustion(void)
{
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL | G_LOG_FLAG_RECURSION,
                      on_glib_error, NULL);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_abort, .sa_flags = (int)SA_RESETHAND},
              NULL);
    /* Left to itself, cJSON would drop the items that it cannot allocate. */
    cJSON_InitHooks(&(cJSON_Hooks){g_malloc, g_free});
}
