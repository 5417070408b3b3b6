// SPDX-License-Identifier: GPL-2.0-only
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "machine.h"

const char *const machine_root = "";

bool machine_is_root(void)
{
	return !geteuid();
}

uint64_t machine_memlock(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = {};
	struct rlimit limit = {};

	if (!syscall(SYS_capget, &header, caps) &&
	    caps[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK))
		return UINT64_MAX;
	getrlimit(RLIMIT_MEMLOCK, &limit);
	return limit.rlim_max == RLIM_INFINITY ? UINT64_MAX : limit.rlim_max;
}
