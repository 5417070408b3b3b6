// SPDX-License-Identifier: GPL-2.0-only
/* yonderd: lends this host's memory to a Yonder pool. */

#include <numa.h>
#include <numaif.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "options.h"
#include "rdma/transport.h"
#include "task/runner.h"
#include "util/memlock.h"

#define SAVE_RETRY_MS	5000

/* A node that was asked for binds; the NIC's is only preferred. */
static int place_store(struct store *store, int wanted, const struct transport *transport)
{
	int node = wanted < 0 ? transport_numa_node(transport) : wanted;
	bool numa = numa_available() >= 0;

	if (numa && node >= 0 && numa_bitmask_isbitset(numa_all_nodes_ptr, node)) {
		struct bitmask *nodes = numa_bitmask_setbit(numa_allocate_nodemask(), node);

		/* An image has been loaded by now. A device stays where it is, and may refuse. */
		mbind(store->base, store->span, wanted >= 0 ? MPOL_BIND : MPOL_PREFERRED,
		      nodes->maskp, nodes->size + 1, store->kind->load ? MPOL_MF_MOVE : 0);
		numa_free_nodemask(nodes);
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
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	/* A terminal that closes must not cost a store its image. Under nohup, carry on. */
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? log_error(errno, "cannot wait for signals: %m") : fd;
}

/* This process has the only copy, so it does not give up unless it is told to. */
static int keep_trying(int (*save)(struct store *store), struct store *store, int stop_fd)
{
	struct pollfd stop = { stop_fd, POLLIN };
	struct signalfd_siginfo earlier;
	int err;

	while ((err = save(store))) {
		while (read(stop_fd, &earlier, sizeof(earlier)) > 0)
			;
		log_line("trying again in %d s; another SIGTERM gives the data up",
			 SAVE_RETRY_MS / 1000);
		if (poll(&stop, 1, SAVE_RETRY_MS) > 0)
			break;
	}
	return err;
}

static int serve(struct options *options, struct store *store)
{
	static struct transport transport;
	int err, stop_fd = open_stop_signals();

	if (stop_fd < 0)
		return stop_fd;
	err = transport_open(&transport, &options->transport, &options->config);
	if (err)
		return err;
	err = place_store(store, options->numa, &transport);
	if (!err)
		err = transport_serve(&transport, store, stop_fd);
	transport_close(&transport);
	return keep_trying(store_save, store, stop_fd) ? -EIO : err;
}

static int unload(const struct options *options, struct store *store)
{
	int err, stop_fd = open_stop_signals();

	if (stop_fd < 0)
		return stop_fd;
	err = store_open(store, &options->store);
	if (err)
		return err == -ENODATA ? 0 : err;
	err = keep_trying(store_unload, store, stop_fd);
	store_close(store);
	return err;
}

int main(int argc, char **argv)
{
	static struct options options;
	static struct store store;
	int err;

	if (argc == 3 && !strcmp(argv[1], RUNNER_OPTION))
		return runner_main(argv[2]);
	if (sodium_init() < 0) {
		log_line("cannot start libsodium");
		return EXIT_TROUBLE;
	}
	options_parse(&options, argc, argv);
	if (options.store.unload)
		return unload(&options, &store) ? EXIT_TROUBLE : EXIT_SUCCESS;
	gethostname(options.config.host, sizeof(options.config.host) - 1);

	memlock_protect();
	if (store_open(&store, &options.store))
		return EXIT_TROUBLE;
	err = memlock_check(store.size, &options.config.lockable);
	if (!err)
		err = serve(&options, &store);
	store_close(&store);
	return err ? EXIT_TROUBLE : EXIT_SUCCESS;
}
