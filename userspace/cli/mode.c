// SPDX-License-Identifier: GPL-2.0-only
#include <bsd/unistd.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "mode.h"

/* setmode() would also take bits that no object has ("u+s"), and slips such as "g=uo". */
#define CLAUSE	"[ugoa]*([-+=]([rwxX]*|[ugo]))+"
#define MODE	"^(0*[0-7]{1,3}|" CLAUSE "(," CLAUSE ")*)$"

static bool is_mode(const char *text)
{
	regex_t pattern;
	bool matches;

	if (regcomp(&pattern, MODE, REG_EXTENDED | REG_NOSUB))
		return false;
	matches = !regexec(&pattern, text, 0, NULL, 0);
	regfree(&pattern);
	return matches;
}

/* Applies one action, such as "g+w" or "=u", or an octal mode. */
static bool apply_action(const char *action, mode_t *mode)
{
	void *changes = setmode(action);
	mode_t mask = umask(0);

	umask(mask);
	if (!changes)
		return false;
	*mode = getmode(changes, *mode);
	free(changes);
	/* On "=u", chmod(1) clears the bits of the umask, and getmode() leaves them set. */
	if (*action == '=')
		*mode &= ~mask;
	return true;
}

/* Actions go to getmode() one at a time, so that each sees what those before it have done. */
bool mode_apply(const char *text, mode_t *mode)
{
	char *clauses = strdupa(text), *action = strdupa(text), *clause;

	if (!is_mode(text))
		return false;
	while ((clause = strsep(&clauses, ","))) {
		size_t who = strspn(clause, "ugoa"), len;

		for (const char *at = clause + who; *at; at += len) {
			len = 1 + strcspn(at + 1, "+-=");
			sprintf(action, "%.*s%.*s", (int)who, clause, (int)len, at);
			/* setmode() ignores "-X", which comes to the same as "-x". */
			while (*at == '-' && strchr(action, 'X'))
				*strchr(action, 'X') = 'x';
			if (!apply_action(action, mode))
				return false;
		}
	}
	return true;
}
