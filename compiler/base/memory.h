/* Running out of memory is a failure of the environment, and not a crash. */
#ifndef HGC_BASE_MEMORY_H
#define HGC_BASE_MEMORY_H

/* From here on, an allocation or a thread that GLib or cJSON cannot get ends the process with a
 * message and STATUS_ENVIRONMENT. */
void memory_report_exhaustion(void);

/* Ends it in that way now. */
_Noreturn void memory_give_up(void);

#endif
