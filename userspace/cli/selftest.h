/* SPDX-License-Identifier: GPL-2.0-only */
/* What the module found when it tried the NICs' optional features on a connection. */
#ifndef YONDER_CLI_SELFTEST_H
#define YONDER_CLI_SELFTEST_H

#include <stdbool.h>
#include <linux/yonder.h>

/* One word for an enum yonder_test_result, as in sysfs. */
const char *selftest_word(unsigned int result);

/* A clause that says what became of the feature, which it calls "it". */
const char *selftest_reason(unsigned int result);

/* "served" or "atomics", as in sysfs. */
const char *selftest_lock_kind(const struct yonder_server_info *server);

/* Whether @server is up, but takes locks by atomics that do not work from this host. */
bool selftest_lacks_atomics(const struct yonder_server_info *server);

#endif
