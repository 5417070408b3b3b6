/* SPDX-License-Identifier: GPL-2.0-only */
/* Loading a host's share of the initial records in key order, so that they make whole leaves. */
#ifndef YONDER_CLI_BENCH_LOAD_H
#define YONDER_CLI_BENCH_LOAD_H

#include "ycsb/driver.h"

/* Like driver_load(), in one thread. The time includes the sorting. */
bool bench_load_sorted(const struct workload *workload, int index, struct result *result);

#endif
