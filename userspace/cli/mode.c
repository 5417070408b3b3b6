// SPDX-License-Identifier: GPL-2.0-only
#include <bsd/unistd.h>
#include <regex.h>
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

bool mode_apply(const char *text, mode_t *mode)
{
	char *clauses = strdupa(text), *clause;
	mode_t mask = umask(0);

	umask(mask);
	if (!is_mode(text))
		return false;

	/* One clause at a time, so that an X sees what the clauses before it have done. */
	while ((clause = strsep(&clauses, ","))) {
		void *changes = setmode(clause);

		if (!changes)
			return false;
		*mode = getmode(changes, *mode);
		free(changes);
		/* On "=u", chmod(1) clears the bits of the umask, and getmode() leaves them set. */
		if (strchr("+-=", *clause) && strchr(clause, '='))
			*mode &= ~mask;
	}
	return true;
}
