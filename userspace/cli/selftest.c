// SPDX-License-Identifier: GPL-2.0-only
#include <yonder/selftest.h>

#include "cli.h"
#include "selftest.h"

const char *selftest_word(unsigned int result)
{
	return NAME_OF(yonder_test_words, result);
}

const char *selftest_reason(unsigned int result)
{
	static const char *const reasons[] = {
		[YONDER_TEST_UNTRIED]	= "it was not tried",
		[YONDER_TEST_PASSED]	= "it passed its test",
		[YONDER_TEST_ABSENT]	= "this host's NIC does not offer it",
		[YONDER_TEST_REFUSED]	= "this host's driver refuses it",
		[YONDER_TEST_WRONG]	= "it gave the wrong bytes in a test",
		[YONDER_TEST_FATAL]	= "it broke the connection in a test",
	};

	return NAME_OF(reasons, result);
}

const char *selftest_lock_kind(const struct yonder_server_info *server)
{
	return server->flags & YONDER_SERVER_SERVED_LOCKS ? "served" : "atomics";
}

bool selftest_lacks_atomics(const struct yonder_server_info *server)
{
	return server->status == YONDER_STATUS_UP && server->atomics_test != YONDER_TEST_UNTRIED &&
	       server->atomics_test != YONDER_TEST_PASSED;
}
