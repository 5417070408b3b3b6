// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "mode.h"

static bool starts_with_one_of(const char *text, const char *letters)
{
	return *text && strchr(letters, *text);
}

/* Consume those of @letters that start *@text, and add up what they stand for. */
static mode_t take_bits(const char **text, const char *letters, const mode_t *bits)
{
	mode_t sum = 0;

	for (; starts_with_one_of(*text, letters); (*text)++)
		sum |= bits[strchr(letters, **text) - letters];
	return sum;
}

/* Consume "rw" and the like, or one of "ugo", which stands for what @mode gives that class. */
static mode_t take_permissions(const char **text, mode_t mode)
{
	static const char classes[] = "ogu";

	if (starts_with_one_of(*text, classes))
		return (mode >> 3 * (strchr(classes, *(*text)++) - classes) & 7) * 0111;
	return take_bits(text, "rwxX", (mode_t[]){ 0444, 0222, 0111, mode & 0111 ? 0111 : 0 });
}

static bool apply_clause(const char **text, mode_t mask, mode_t *mode)
{
	mode_t who = take_bits(text, "ugoa", (mode_t[]){ 0700, 0070, 0007, 0777 });
	mode_t allowed = who ? who : 0777 & ~mask;

	if (!starts_with_one_of(*text, "+-="))
		return false;
	while (starts_with_one_of(*text, "+-=")) {
		char action = *(*text)++;
		mode_t bits = allowed & take_permissions(text, *mode);

		if (action == '=')
			*mode = who ? *mode & ~who : 0;
		*mode = action == '-' ? *mode & ~bits : *mode | bits;
	}
	return true;
}

bool mode_apply(const char *text, mode_t mask, mode_t *mode)
{
	if (isdigit((unsigned char)*text)) {
		char *end;
		unsigned long octal = strtoul(text, &end, 8);

		*mode = octal;
		return !*end && octal <= 0777;
	}
	for (; apply_clause(&text, mask, mode); text++)
		if (*text != ',')
			return !*text;
	return false;
}
