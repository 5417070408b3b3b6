/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/* How sysfs and the command line name each enum yonder_test_result. */
#ifndef _YONDER_SELFTEST_H
#define _YONDER_SELFTEST_H

#include <linux/yonder.h>

static const char *const yonder_test_words[] = {
	[YONDER_TEST_UNTRIED]	= "untried",
	[YONDER_TEST_PASSED]	= "passed",
	[YONDER_TEST_ABSENT]	= "absent",
	[YONDER_TEST_REFUSED]	= "refused",
	[YONDER_TEST_WRONG]	= "wrong",
	[YONDER_TEST_FATAL]	= "fatal",
};

#endif /* _YONDER_SELFTEST_H */
