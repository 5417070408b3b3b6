/* SPDX-License-Identifier: GPL-2.0-only */
/* The groups of commands, and what they share. */
#ifndef YONDER_CLI_H
#define YONDER_CLI_H

#include <yonder.h>

#include "command.h"
#include "describe.h"
#include "output.h"

extern const struct command server_commands[];
extern const struct command rebalance_commands[];
extern const struct command key_commands[];
extern const struct command object_commands[];
extern const struct command index_commands[];
extern const struct command record_commands[];
extern const struct command load_commands[];
extern const struct command region_commands[];
extern const struct command disk_commands[];
extern const struct command bench_commands[];
extern const struct command top_commands[];
extern const struct command metrics_commands[];
extern const struct command doctor_commands[];

/* Passes on what a library call returned, or exits with the library's reason. */
static inline int must(int result)
{
	if (result < 0)
		die(EXIT_TROUBLE, "%s", yonder_error());
	return result;
}

/* server.c: ADDR[:PORT] with a host name made numeric. */
struct phrase server_resolve(const char *addr);

/* disk.c */
struct phrase disk_path(unsigned int number);
int disk_detach_region(const char *region);

/* setup.c */
int disk_setup(const struct args *args);

/* object.c: what indexes and regions have in common. */
#define OPTION_YES { "yes", NULL, "do not ask, even on a terminal" }
#define OPTION_MODE { "mode", "MODE", "who may use it, as for 'chmod' (default: 600)" }

/* What --mode says. Clears the umask, so that the new object gets just that, as with mkdir -m. */
mode_t object_new_mode(const struct args *args);

json_object *object_describe_shares(const char *name);
int object_list(const struct args *args, enum yonder_kind kind, const struct column *columns);
int object_drop(const struct args *args, enum yonder_kind kind);

/* record.c: keys on the command line. */
#define OPTION_HEX	{ "hex", NULL, "keys and values are in hex, both given and printed" }
#define OPTION_FROM	{ "from", "KEY", "start at this key" }
#define OPTION_TO	{ "to", "KEY", "end just before this key" }
#define OPTION_PREFIX	{ "prefix", "KEY", "only keys that start with this" }

struct yonder_range range_from_args(const struct args *args);

#endif
