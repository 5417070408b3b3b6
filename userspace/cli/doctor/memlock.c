// SPDX-License-Identifier: GPL-2.0-only
/* The limit on locked memory. */
#include "common/memlock.h"
#include "../watch/machine.h"
#include "checks.h"

/* Less than this is no limit that anybody has set with a server in mind. */
#define MEMLOCK_SMALL	(1ULL << 30)

void check_memlock(struct exam *exam, uint64_t lend)
{
	uint64_t limit = machine_memlock();

	if (limit == UINT64_MAX) {
		find(exam, VERDICT_OK, "memlock", "this user may lock any amount of memory");
		return;
	}
	if (limit >= (lend ? memlock_needed(lend, MEMLOCK_HOSTS) : MEMLOCK_SMALL)) {
		find(exam, VERDICT_OK, "memlock", "the memlock limit is %s", text_size(limit).text);
		return;
	}
	if (lend && limit < memlock_needed(lend, 1))
		find(exam, VERDICT_FAULT, "memlock", "the memlock limit is %s, too low to lend %s",
		     text_size(limit).text, text_size(lend).text);
	else if (lend)
		find(exam, VERDICT_NOTE, "memlock",
		     "the memlock limit is %s; lending %s to %d hosts takes %s",
		     text_size(limit).text, text_size(lend).text, MEMLOCK_HOSTS,
		     text_size(memlock_needed(lend, MEMLOCK_HOSTS)).text);
	else
		find(exam, VERDICT_NOTE, "memlock",
		     "the memlock limit of %s bounds what this user can lend or register",
		     text_size(limit).text);
	mend(exam, "%sprlimit --pid $$ --memlock=unlimited  # for this shell", exam->sudo);
	mend(exam, "echo \"$USER - memlock unlimited\" | %stee -a %s  # for later logins",
	     exam->sudo, "/etc/security/limits.d/yonder.conf");
}
