// SPDX-License-Identifier: GPL-2.0-only
/* Finding the command that was asked for, or the help, or what was probably meant. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "args.h"
#include "output.h"

#define NAME_SIZE 64

#define for_each_command(command, tables) \
	for (const struct command *command = *(tables); command; command = next(tables, command))

static const struct command *next(const struct command *const *tables,
				  const struct command *command)
{
	const struct command *last;

	if (command[1].name)
		return command + 1;
	do {
		for (last = *tables++; last[1].name;)
			last++;
	} while (last != command);
	return *tables;
}

static bool in_group(const struct command *command, const char *group)
{
	size_t len = strcspn(command->name, " ");

	return len == strlen(group) && !strncmp(command->name, group, len);
}

/* How many of @words spell the name of @command; zero if they do not. */
static int words_of_name(const struct command *command, char **words)
{
	const char *space = strchr(command->name, ' ');

	if (!in_group(command, words[0]))
		return 0;
	if (!space)
		return 1;
	return words[1] && !strcmp(space + 1, words[1]) ? 2 : 0;
}

static void list_commands(FILE *out, const struct command *const *tables, const char *group)
{
	for_each_command(command, tables)
		if (!group || in_group(command, group))
			fprintf(out, "  %-16s %s\n", command->name, command->summary);
}

static void print_overview(FILE *out, const char *about, const struct command *const *tables)
{
	const char *program = program_invocation_short_name;

	fprintf(out, "usage: %s COMMAND [ARGUMENT...]\n\n%s\n\n", program, about);
	list_commands(out, tables, NULL);
	fprintf(out, "\n'%s COMMAND --help' gives its options and an example.\n", program);
	fprintf(out, "'%s --version' gives the version.\n", program);
	fputs("Exit status: 0 done, 1 key not found or check failed, 2 wrong usage, 3 other.\n",
	      out);
}

static void print_group(FILE *out, const struct command *const *tables, const char *group)
{
	const char *program = program_invocation_short_name;

	fprintf(out, "usage: %s %s COMMAND [ARGUMENT...]\n\n", program, group);
	list_commands(out, tables, group);
	fputs("\nExamples:\n", out);
	for_each_command(command, tables)
		if (in_group(command, group))
			fprintf(out, "  %s %s %s\n", program, command->name, command->example);
}

/* The name closest to @typed, which may also be a name's second word alone. */
static const char *closest(const struct command *const *tables, const char *typed)
{
	struct suggestion suggestion = {};

	for_each_command(command, tables)
		suggest(&suggestion, typed, command->name, command->name);
	for_each_command(command, tables)
		if (strchr(command->name, ' '))
			suggest(&suggestion, typed, strchr(command->name, ' ') + 1, command->name);
	return suggestion.best;
}

static _Noreturn void unknown_command(const struct command *const *tables, char **words,
				      bool known_group)
{
	const char *program = program_invocation_short_name, *meant = NULL;
	struct suggestion group = {};
	char typed[NAME_SIZE];

	snprintf(typed, sizeof(typed), "%s %s", words[0], words[1] ?: "");
	if (!known_group)
		meant = closest(tables, words[0]);
	if (words[1] && (!meant || strchr(meant, ' ')))
		meant = closest(tables, typed) ?: meant;
	if (!known_group)
		snprintf(typed, sizeof(typed), "%s", words[0]);
	if (!meant && !known_group) {
		for_each_command(command, tables) {
			char *first = strndupa(command->name, strcspn(command->name, " "));

			suggest(&group, typed, first, first);
		}
		meant = group.best;
	}

	if (meant)
		die(EXIT_USAGE, "no command '%s'; did you mean '%s %s'?", typed, program, meant);
	die(EXIT_USAGE, "no command '%s'; '%s --help' lists them", typed, program);
}

/* @argv starts at the last word of the name of @command. */
static int run(const struct command *command, char **argv, bool help)
{
	struct args args = { command };
	int argc = 0;

	while (argv[argc])
		argc++;
	if (!help && args_parse(&args, argc, argv))
		return command->run(&args);
	args_print_help(command);
	return EXIT_DONE;
}

static int dispatch(const char *about, const struct command *const *tables, char **words)
{
	bool help = *words && (is_help_option(*words) || !strcmp(*words, "help"));
	bool known_group = false;

	words += help;
	if (!*words) {
		print_overview(help ? stdout : stderr, about, tables);
		return help ? EXIT_DONE : EXIT_USAGE;
	}
	if (!strcmp(*words, "--version") || !strcmp(*words, "version")) {
		printf("%s %s\n", program_invocation_short_name, YONDER_VERSION);
		return EXIT_DONE;
	}

	for_each_command(command, tables) {
		if (words_of_name(command, words))
			return run(command, words + words_of_name(command, words) - 1, help);
		known_group |= in_group(command, words[0]);
	}
	if (!known_group || (words[1] && !is_help_option(words[1])))
		unknown_command(tables, words, known_group);
	help = help || words[1];
	print_group(help ? stdout : stderr, tables, words[0]);
	return help ? EXIT_DONE : EXIT_USAGE;
}

int command_dispatch(const char *about, const struct command *const *tables, char **argv)
{
	int status;

	/* A parent may have left it ignored, and then "| head" would cause a complaint. */
	signal(SIGPIPE, SIG_DFL);
	setvbuf(stderr, NULL, _IOLBF, 0);
	status = dispatch(about, tables, argv + !!*argv);
	output_flush();
	return status;
}
