/* SPDX-License-Identifier: GPL-2.0-only */
/* What the fixtures of the guest tests share. */
#ifndef _SELFTESTS_HARNESS_H
#define _SELFTESTS_HARNESS_H

#include <kselftest_harness.h>
#include <sys/random.h>
#include <yonder.h>

#include "must.h"

/* Room for an emulated guest on a busy machine. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT	120

static inline bool error_says(const char *words)
{
	if (strstr(yonder_error(), words))
		return true;
	fprintf(stderr, "# '%s' is not in '%s'\n", words, yonder_error());
	return false;
}

#define EXPECT_ERROR(words)	EXPECT_TRUE(error_says(words))

static inline void random_name(char *name, size_t size)
{
	unsigned long long id;

	if (getrandom(&id, sizeof(id), 0) != sizeof(id))
		die("getrandom: %m");
	snprintf(name, size, "selftest-%016llx", id);
}

#endif /* _SELFTESTS_HARNESS_H */
