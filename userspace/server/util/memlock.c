// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping the server going on a host that is short of memory. Two hosts that swap
 * to each other would wait for ever if either server were paged out, and one that
 * the OOM killer chose for its size would take others' data with it.
 */

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <linux/capability.h>
#include <linux/oom.h>
#include <linux/sizes.h>

#include "common/memlock.h"
#include "util/log.h"
#include "util/memlock.h"

/* The most that this process may lock, once it has asked for all that it can. */
static rlim_t memlock_limit(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = {};
	struct rlimit limit = {};

	getrlimit(RLIMIT_MEMLOCK, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_MEMLOCK, &limit);
	if (!syscall(SYS_capget, &header, caps) &&
	    (caps[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)))
		return RLIM_INFINITY;
	return limit.rlim_cur;
}

/* Registering memory locks it. Better to stop now than when the pool is half full. */
int memlock_check(u64 size, u64 *lockable)
{
	u64 advised = memlock_needed(size, MEMLOCK_HOSTS);
	rlim_t limit = memlock_limit();

	*lockable = limit == RLIM_INFINITY ? 0 : memlock_lockable(limit, size);
	if (limit < memlock_needed(size, 1))
		return log_error(EPERM,
				 "cannot lend %s: this user may lock only %s; raise 'ulimit -l' to %llu, or LimitMEMLOCK=",
				 text_size(size).text, text_size(limit).text, advised / SZ_1K);
	if (limit < advised)
		log_line("a full store leaves room for %llu of %d hosts; raise 'ulimit -l' to %llu",
			 (limit - memlock_needed(size, 0)) / MEMLOCK_HOST, MEMLOCK_HOSTS,
			 advised / SZ_1K);
	return 0;
}

/* A locked stack could not grow once the limit is used up. */
static noinline void grow_stack(void)
{
	char room[SZ_256K];

	explicit_bzero(room, sizeof(room));
}

static void lock_memory(void)
{
	/* Under a limit, MCL_FUTURE would count the store's spare addresses, and refuse them. */
	bool unlimited = memlock_limit() == RLIM_INFINITY;

	grow_stack();
	if (mlockall(MCL_CURRENT) || !unlimited || mlockall(MCL_FUTURE | MCL_ONFAULT))
		log_line("this server can be paged out, unless 'ulimit -l' is unlimited");
}

/* Writing the value that it has already needs no privilege. */
static void avoid_oom_killer(void)
{
	int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (fd < 0 || dprintf(fd, "%d", OOM_SCORE_ADJ_MIN) < 0)
		log_line("the OOM killer may pick this server, unless it has OOMScoreAdjust=%d",
			 OOM_SCORE_ADJ_MIN);
	if (fd >= 0)
		close(fd);
}

void memlock_protect(void)
{
	lock_memory();
	avoid_oom_killer();
}
