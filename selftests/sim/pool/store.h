/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SIM_STORE_H
#define _SIM_STORE_H

#include "servers.h"
#include "store/store.h"

/* For store_open(): the store of server @nr, which outlasts it. */
struct store_config sim_store_config(u32 nr, u64 size);

#endif /* _SIM_STORE_H */
