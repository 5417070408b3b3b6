// SPDX-License-Identifier: GPL-2.0-only
/*
 * Options and operands. Only words that start with two dashes go to getopt_long(),
 * so that "yonder put sensors roof -5" does what it says.
 */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "args.h"
#include "output.h"

#define WORD_MAX 32

/* getopt_long() knows a command's options by their places in its table, counted from here. */
#define FIRST_OPTION 256

#define for_each_option(spec, command) \
	for (const struct option_spec *spec = (command)->options; spec && spec->name; spec++)

/* In insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
	size_t cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			cost[i][j] = i + j;
			if (!i || !j)
				continue;
			cost[i][j] =
				cost[i - 1][j - 1] + (tolower((unsigned char)a[i - 1]) != b[j - 1]);
			cost[i][j] = MIN(cost[i][j], MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[a_len][b_len];
}

void suggest(struct suggestion *suggestion, const char *typed, const char *spelling,
	     const char *meant)
{
	size_t typed_len = strnlen(typed, WORD_MAX), len = strnlen(spelling, WORD_MAX);
	size_t distance = edit_distance(typed, typed_len, spelling, len);
	bool extends = MIN(typed_len, len) >= 3 && !strncmp(typed, spelling, MIN(typed_len, len));

	if ((distance <= (typed_len > 4 ? 2 : 1) || (extends && !strchr(typed, ' '))) &&
	    (!suggestion->best || distance < suggestion->distance))
		*suggestion = (struct suggestion){ meant, distance };
}

static void print_synopsis(FILE *out, const struct command *command)
{
	fprintf(out, "usage: %s %s%s%s%s\n", program_invocation_short_name, command->name,
		*command->operands ? " " : "", command->operands,
		command->options ? " [OPTION...]" : "");
}

void args_print_help(const struct command *command)
{
	print_synopsis(stdout, command);
	printf("\n%c%s.\n%s", toupper(*command->summary), command->summary + 1,
	       command->options ? "\n" : "");
	for_each_option(spec, command) {
		int width = printf("  --%s %s", spec->name, spec->value ?: "");

		if (width > 25)
			printf("\n%26s%s\n", "", spec->help);
		else
			printf("%*s%s\n", 26 - width, "", spec->help);
	}
	printf("\nExample:\n  %s %s %s\n", program_invocation_short_name, command->name,
	       command->example);
}

void usage_error(const struct args *args, const char *format, ...)
{
	va_list list;

	va_start(list, format);
	vcomplain(format, list);
	va_end(list);
	print_synopsis(stderr, args->command);
	fprintf(stderr, "'%s %s --help' says more.\n", program_invocation_short_name,
		args->command->name);
	exit(EXIT_USAGE);
}

static const struct option_spec *find_option(const struct command *command, const char *name)
{
	for_each_option(spec, command)
		if (!strcmp(spec->name, name))
			return spec;
	return NULL;
}

static _Noreturn void unknown_option(const struct args *args, const char *name)
{
	struct suggestion suggestion = {};

	for_each_option(spec, args->command)
		suggest(&suggestion, name, spec->name, spec->name);
	if (suggestion.best)
		usage_error(args, "no option --%s; did you mean --%s?", name, suggestion.best);
	usage_error(args, "no option --%s; if it is an operand, put -- before it", name);
}

/* Takes the option at argv[optind], and its value. */
static void take_option(struct args *args, int argc, char **argv)
{
	const struct option_spec *specs = args->command->options;
	char *name = strndupa(argv[optind] + 2, strcspn(argv[optind] + 2, "="));
	struct option options[OPTIONS_MAX + 1] = {};
	int found;

	/* getopt_long() would take an abbreviation, whose meaning a new option may change. */
	if (!find_option(args->command, name))
		unknown_option(args, name);

	for (int i = 0; specs[i].name; i++)
		options[i] = (struct option){
			.name = specs[i].name,
			.has_arg = specs[i].value ? required_argument : no_argument,
			.val = FIRST_OPTION + i,
		};
	found = getopt_long(argc, argv, "+:", options, NULL);
	if (found == '?')
		usage_error(args, "--%s takes no value", name);
	if (found == ':')
		usage_error(args, "--%s needs %s", name, specs[optopt - FIRST_OPTION].value);
	args->option[found - FIRST_OPTION] = optarg ?: "";
}

static void check_operand_count(const struct args *args)
{
	const char *spec = args->command->operands;
	int most = 0;

	for (; *spec; spec += strspn(spec, " "), most++) {
		int len = (int)strcspn(spec, " ");

		if (*spec != '[' && most == args->nr_operands)
			usage_error(args, "%.*s is missing", len, spec);
		spec += len;
	}
	if (args->nr_operands > most && !strstr(args->command->operands, "..."))
		usage_error(args, "%s is one word too many",
			    text_excerpt(bytes_of(args->operand[most])).text);
}

bool args_parse(struct args *args, int argc, char **argv)
{
	args->operand = argv + 1;
	for (optind = 1; optind < argc && strcmp(argv[optind], "--") != 0;) {
		bool is_option = !strncmp(argv[optind], "--", 2);

		/* Past the first word, -h may well be a key or a value. */
		if (is_help_option(argv[optind]) && (is_option || optind == 1))
			return false;
		if (is_option)
			take_option(args, argc, argv);
		else
			args->operand[args->nr_operands++] = argv[optind++];
	}
	while (++optind < argc)
		args->operand[args->nr_operands++] = argv[optind];
	args->operand[args->nr_operands] = NULL;
	check_operand_count(args);
	return true;
}

const char *arg_string(const struct args *args, const char *name)
{
	const struct option_spec *spec = find_option(args->command, name);

	return spec ? args->option[spec - args->command->options] : NULL;
}

bool arg_flag(const struct args *args, const char *name)
{
	return arg_string(args, name);
}

/* Counts take k, M and G, in powers of 1000. */
static bool parse_count(const char *text, uint64_t *number)
{
	static const char units[] = "KMG";
	const char *unit;
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || errno)
		return false;
	if (!*end)
		return true;
	unit = strchr(units, toupper((unsigned char)*end));
	if (!unit || end[1])
		return false;
	for (ptrdiff_t i = 0; i <= unit - units; i++)
		if (__builtin_mul_overflow(*number, 1000, number))
			return false;
	return true;
}

uint64_t arg_number(const struct args *args, const char *name, uint64_t least, uint64_t most,
		    uint64_t fallback)
{
	const char *text = arg_string(args, name);
	uint64_t number = fallback;

	if (text && (!parse_count(text, &number) || number < least || number > most))
		usage_error(args,
			    "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			    name, least, most, text);
	return number;
}

uint64_t arg_size(const struct args *args, const char *name, uint64_t most, uint64_t fallback)
{
	const char *text = arg_string(args, name);
	uint64_t size = fallback;

	if (text && (!text_parse_size(text, &size) || size > most))
		usage_error(args, "--%s takes a size, such as 512 or 4K, of at most %s, not '%s'",
			    name, text_size(most).text, text);
	return size;
}

double arg_real(const struct args *args, const char *name, double most, double fallback)
{
	const char *text = arg_string(args, name);
	double number;
	char *end;

	if (!text)
		return fallback;
	number = strtod(text, &end);
	if (end == text || *end || !(number >= 0 && number <= most))
		usage_error(args, "--%s takes a number from 0 to %g, not '%s'", name, most, text);
	return number;
}

int arg_choice(const struct args *args, const char *name, int fallback)
{
	const char *text = arg_string(args, name), *choices, *choice;

	if (!text)
		return fallback;
	choices = find_option(args->command, name)->value;
	choice = choices;
	for (int i = 0; *choice; i++) {
		size_t len = strcspn(choice, "|");

		if (len == strlen(text) && !strncasecmp(choice, text, len))
			return i;
		choice += len + !!choice[len];
	}
	usage_error(args, "--%s takes one of %s, not '%s'", name, choices, text);
}
