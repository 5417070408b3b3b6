/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A command is a row of a table. To add a group of them, define its table in a
 * file of its own, declare it in cli.h, and list it in main.c.
 */
#ifndef YONDER_CLI_COMMAND_H
#define YONDER_CLI_COMMAND_H

#include "common/text.h"

enum exit_status {
	EXIT_DONE,
	EXIT_NEGATIVE,		/* no such key, or a check found faults */
	EXIT_USAGE,
	EXIT_TROUBLE,
};

struct option_spec {
	const char *name;	/* without the dashes */
	const char *value;	/* what --help calls it, or NULL for a flag */
	const char *help;
};

#define OPTIONS(...)	((const struct option_spec[]){ __VA_ARGS__, {} })
#define OPTION_JSON	{ "json", NULL, "print JSON" }
#define OPTIONS_MAX	32

struct args;

struct command {
	const char *name;	/* one word or two */
	const char *operands;	/* also says how many: "INDEX [FILE]", "FILE..." */
	const char *summary;
	const char *example;	/* what follows the name */
	const struct option_spec *options;
	int (*run)(const struct args *args);	/* returns an enum exit_status */
};

struct args {
	const struct command *command;
	char **operand;		/* ends in NULL */
	int nr_operands;
	const char *option[OPTIONS_MAX];
};

/* Runs the command that @argv names. Each table, like @tables, ends in zeros. */
int command_dispatch(const char *about, const struct command *const *tables, char **argv);

/* The value of the option @name, or NULL if it was not given. */
const char *arg_string(const struct args *args, const char *name);
bool arg_flag(const struct args *args, const char *name);

/* Each gives the value of the option @name, or else @fallback, and exits on a bad value. */
uint64_t arg_number(const struct args *args, const char *name, uint64_t least, uint64_t most,
		    uint64_t fallback);
uint64_t arg_size(const struct args *args, const char *name, uint64_t most, uint64_t fallback);
double arg_real(const struct args *args, const char *name, double most, double fallback);

/* Which of the choices "one|two|three" in its option_spec the option @name has, from zero. */
int arg_choice(const struct args *args, const char *name, int fallback);

/* Prints the message and the command's synopsis, and exits with EXIT_USAGE. */
__printf(2, 3) _Noreturn void usage_error(const struct args *args, const char *format, ...);

#endif
