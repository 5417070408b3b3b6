/* SPDX-License-Identifier: GPL-2.0-only */
/* TEST_F(pool, ...) runs on a fresh mock pool, whose hosts are A, B and C. */
#ifndef _SELFTESTS_SERVER_FIXTURE_H
#define _SELFTESTS_SERVER_FIXTURE_H

#include "unit/server/pool.h"

#include <kselftest_harness.h>

FIXTURE(pool) {};

FIXTURE_SETUP(pool)
{
	mock_start();
}

FIXTURE_TEARDOWN(pool)
{
	mock_stop();
}

#endif /* _SELFTESTS_SERVER_FIXTURE_H */
