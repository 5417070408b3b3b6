// SPDX-License-Identifier: GPL-2.0-only
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <linux/capability.h>
#include <string.h>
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

/* Linked in, libibverbs and what it needs would slow the start of every command. */
#define VERBS(function)	((typeof(function) *)dlsym(library, #function))

bool machine_lacks_atomics(const char *device)
{
	void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL);
	struct ibv_device **list = library ? VERBS(ibv_get_device_list)(NULL) : NULL;
	struct ibv_context *context = NULL;
	struct ibv_device_attr attr;
	bool lacks = false;

	if (!list)
		return false;
	for (int i = 0; list[i] && !context; i++)
		if (!strcmp(list[i]->name, device))
			context = VERBS(ibv_open_device)(list[i]);
	if (context) {
		lacks = !VERBS(ibv_query_device)(context, &attr) &&
			attr.atomic_cap == IBV_ATOMIC_NONE;
		VERBS(ibv_close_device)(context);
	}
	VERBS(ibv_free_device_list)(list);
	return lacks;
}
