/* SPDX-License-Identifier: GPL-2.0-only */
/* What the dispatcher needs of args.c. Commands use command.h. */
#ifndef YONDER_CLI_ARGS_H
#define YONDER_CLI_ARGS_H

#include "command.h"

struct suggestion {
	const char *best;
	size_t distance;
};

/* Make @meant the suggestion if @typed is a likelier slip for @spelling than any so far. */
void suggest(struct suggestion *suggestion, const char *typed, const char *spelling,
	     const char *meant);

static inline bool is_help_option(const char *word)
{
	return !strcmp(word, "--help") || !strcmp(word, "-h");
}

/*
 * Reads the words that follow @argv[0], the last word of the command's name, and reorders
 * them. Returns false if they ask for help, and exits if they are wrong.
 */
bool args_parse(struct args *args, int argc, char **argv);
void args_print_help(const struct command *command);

#endif
