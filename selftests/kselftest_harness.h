/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The kernel's harness, with time limits that stretch as the guests' do: by
 * $YONDER_SLOWDOWN on the debug kernel, and for the long forms of `make soak`.
 */
#ifndef YONDER_KSELFTEST_HARNESS_H
#define YONDER_KSELFTEST_HARNESS_H

#include_next <kselftest_harness.h>

/* A fixture's functions are not static. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define SOAK_STRETCH 20

static inline void stretch_time_limits(void)
{
	const char *slowdown = getenv("YONDER_SLOWDOWN");
	int factor = slowdown ? atoi(slowdown) : 1;
	struct __fixture_metadata *fixture;
	struct __test_metadata *test;

	if (getenv("YONDER_SOAK"))
		factor *= SOAK_STRETCH;
	for (fixture = __fixture_list; fixture; fixture = fixture->next)
		for (test = fixture->tests; test; test = test->next)
			test->timeout *= factor;
}

#undef TEST_HARNESS_MAIN
#define TEST_HARNESS_MAIN				\
	int main(int argc, char **argv)			\
	{						\
		stretch_time_limits();			\
		exit(test_harness_run(argc, argv));	\
	}

#endif
