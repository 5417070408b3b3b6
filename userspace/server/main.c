// SPDX-License-Identifier: GPL-2.0-only
/* yonderd: lends this host's memory to a Yonder pool. */

#include <errno.h>
#include <numa.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <linux/capability.h>
#include <linux/sizes.h>

#include "log.h"
#include "options.h"
#include "rdma/transport.h"

/* For the lock table and the buffers of a few connections. */
#define MEMLOCK_EXTRA	(4 * SZ_1M)

static bool may_lock_freely(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = {};

	return !syscall(SYS_capget, &header, caps) &&
	       (caps[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

/* Registering memory locks it. Better to stop now than when the pool is half full. */
static int check_memlock(u64 size)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_MEMLOCK, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur >= size + MEMLOCK_EXTRA || may_lock_freely())
		return 0;
	return log_error(EPERM,
			 "cannot lend %s: this user may lock only %s; raise 'ulimit -l' to %llu, or LimitMEMLOCK=",
			 text_size(size).text, text_size(limit.rlim_cur).text,
			 (size + MEMLOCK_EXTRA) / SZ_1K);
}

/* A node that was asked for binds; the NIC's is only preferred. */
static int place_store(struct store *store, int wanted, const struct nic *nic)
{
	int node = wanted < 0 ? nic_numa_node(nic) : wanted;
	bool numa = numa_available() >= 0;

	if (numa && node >= 0 && numa_bitmask_isbitset(numa_all_nodes_ptr, node)) {
		numa_set_bind_policy(wanted >= 0);
		numa_tonode_memory(store->base, store->span, node);
		return 0;
	}
	if (wanted < 0 || (!wanted && !numa))
		return 0;
	return log_error(EINVAL, "this host has no memory on NUMA node %d", wanted);
}

static int open_stop_signals(void)
{
	sigset_t signals;
	int fd;

	/* Losing the reader of the log is no reason to lose the pool's data. */
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_CLOEXEC);
	return fd < 0 ? log_error(errno, "cannot wait for signals: %m") : fd;
}

static int serve(struct options *options, struct store *store)
{
	static struct transport transport;
	int err, stop_fd = open_stop_signals();

	if (stop_fd < 0)
		return stop_fd;
	err = transport_open(&transport, (struct sockaddr *)&options->addr, options->locks,
			     &options->config);
	if (err)
		return err;
	err = place_store(store, options->numa, &transport.nic) ?:
	      transport_serve(&transport, &options->config, store, stop_fd);
	if (!transport.broken)
		transport_close(&transport);
	return err;
}

int main(int argc, char **argv)
{
	static struct options options;
	static struct store store;
	int err;

	if (sodium_init() < 0) {
		log_line("cannot start libsodium");
		return EXIT_TROUBLE;
	}
	options_parse(&options, argc, argv);
	gethostname(options.config.host, sizeof(options.config.host) - 1);

	if (store_open(&store, options.store, options.size))
		return EXIT_TROUBLE;
	err = check_memlock(store.size) ?: serve(&options, &store);
	store_close(&store);
	return err ? EXIT_TROUBLE : EXIT_SUCCESS;
}
