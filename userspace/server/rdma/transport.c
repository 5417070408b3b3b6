// SPDX-License-Identifier: GPL-2.0-only

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "rdma/conn.h"
#include "rdma/transport.h"
#include "util/service.h"

static struct transport *to_transport(struct server *server)
{
	return container_of(server, struct transport, server);
}

static u64 read_clock(struct server *server)
{
	return ktime_get_ns();
}

static void *work_thread_main(void *arg)
{
	struct work_thread *thread = arg;

	while (!TEMP_FAILURE_RETRY(sem_wait(&thread->started)) && !READ_ONCE(thread->stopping)) {
		workqueue_execute(thread->queue);
		eventfd_write(to_transport(thread->queue->server)->wake_fd, 1);
	}
	return NULL;
}

static void start_work(struct workqueue *queue)
{
	sem_post(&to_transport(queue->server)->work_threads[queue->id].started);
}

static void wait_work(struct workqueue *queue)
{
	struct pollfd wake = { to_transport(queue->server)->wake_fd, POLLIN };
	eventfd_t count;

	poll(&wake, 1, -1);
	eventfd_read(wake.fd, &count);
}

/* Pinning a large store, and letting go of it, is the slow part of starting and stopping. */
static void report_progress(struct server *server)
{
	if (!READ_ONCE(to_transport(server)->serving))
		service_progress();
}

static int reg_mr(struct server *server, u32 device, void *memory, size_t len, u64 addr,
		  struct registration *registration)
{
	int access = NIC_ACCESS | (server->config->served_locks ? 0 : IBV_ACCESS_REMOTE_ATOMIC);
	struct ibv_mr *mr;

	mr = ibv_reg_mr_iova(to_transport(server)->nics[device].store_pd, memory, len, addr,
			     access);
	if (!mr)
		return -(errno ?: ENOMEM);
	*registration = (struct registration){ .handle = mr, .rkey = mr->rkey };
	report_progress(server);
	return 0;
}

static int dereg_mr(struct server *server, u32 device, struct registration *registration)
{
	struct transport *transport = to_transport(server);

	if (nic_has_released(&transport->nics[device], ibv_dereg_mr(registration->handle))) {
		report_progress(server);
		return 0;
	}
	eventfd_write(transport->wake_fd, 1);
	return -EIO;
}

static int read_locks(struct server *server, u32 first, u32 count, u64 *words)
{
	return loopback_read(&to_transport(server)->locks.loopback, first, count, words);
}

static int free_lock(struct server *server, u32 word, u64 connection)
{
	return loopback_free_lock(&to_transport(server)->locks.loopback, word, connection);
}

static const struct server_ops server_ops = {
	.clock = read_clock,
	.start_work = start_work,
	.wait_work = wait_work,
	.reg_mr = reg_mr,
	.dereg_mr = dereg_mr,
	.read_locks = read_locks,
	.free_lock = free_lock,
	.send = conn_send,
	.drain = conn_drain,
	.end_calls = conn_end_calls,
	.disconnect = conn_disconnect,
	.release = conn_release,
};

static void completion_event(struct nic *nic)
{
	struct ibv_cq *cq;
	void *conn;

	if (ibv_get_cq_event(nic->completions, &cq, &conn))
		return;
	ibv_ack_cq_events(cq, 1);
	conn_drain(&((struct conn *)conn)->session);
}

static int timeout_ms(u64 due, u64 now)
{
	if (due == U64_MAX)
		return -1;
	return due <= now ? 0 : min_t(u64, DIV_ROUND_UP(due - now, NSEC_PER_MSEC), INT_MAX);
}

/* Whether the signal only starts a drain. */
static bool stops_slowly(struct server *server, int stop_fd)
{
	struct signalfd_siginfo signal;

	if (!server->config->drain_on_stop || server->drain.stopping ||
	    read(stop_fd, &signal, sizeof(signal)) < 0)
		return false;
	server_begin_stopping(server);
	return true;
}

/* The descriptors that the control thread waits on: its own, and then those of each device. */
enum { FD_STOP, FD_EVENTS, FD_WAKE, FD_JOBS, OWN_FDS };
enum { FD_NODE, FD_ASYNC, FD_COMPLETIONS, NIC_FDS };

static struct pollfd *nic_fds(struct pollfd *fds, const struct nic *nic)
{
	return fds + OWN_FDS + (size_t)nic->index * NIC_FDS;
}

/* Returns how many of @fds count. */
static nfds_t watch_nics(struct transport *transport, struct pollfd *fds)
{
	struct pollfd *end = fds + OWN_FDS;

	for_each_nic(nic, transport) {
		struct pollfd *own = nic_fds(fds, nic);

		while (end < own + NIC_FDS)
			*end++ = (struct pollfd){ -1, POLLIN };
		own[FD_NODE].fd = nic->watch_fd;
		if (nic_has_failed(nic))
			continue;
		own[FD_ASYNC].fd = nic->context->async_fd;
		own[FD_COMPLETIONS].fd = nic->completions->fd;
	}
	return end - fds;
}

/* None of these blocks, as one handler can destroy what made the next descriptor ready. */
static void handle_events(struct transport *transport, struct pollfd *fds, nfds_t count)
{
	eventfd_t wakes;

	for_each_nic(nic, transport) {
		struct pollfd *own = nic_fds(fds, nic);

		if (own >= fds + count)
			break;
		if (own[FD_NODE].revents)
			nic_check_node(nic);
		/* The events of a failed device can name what it would not let us destroy. */
		if (own[FD_ASYNC].revents && !nic_has_failed(nic))
			device_event(transport, nic);
		if (own[FD_COMPLETIONS].revents && !nic_has_failed(nic))
			completion_event(nic);
	}
	if (fds[FD_EVENTS].revents)
		accept_event(transport);
	/* The next pass of the loop finds out what the other threads have done. */
	if (fds[FD_WAKE].revents)
		eventfd_read(fds[FD_WAKE].fd, &wakes);
	if (fds[FD_JOBS].revents)
		eventfd_read(fds[FD_JOBS].fd, &wakes);
}

static void event_loop(struct transport *transport, int stop_fd)
{
	struct pollfd fds[OWN_FDS + SERVER_DEVICES_MAX * NIC_FDS] = {
		[FD_STOP] = { stop_fd, POLLIN },
		[FD_EVENTS] = { transport->events->fd, POLLIN },
		[FD_WAKE] = { transport->wake_fd, POLLIN },
		[FD_JOBS] = { transport->server.job_pool.config.wake_fd, POLLIN },
	};
	struct server *server = &transport->server;

	for (;;) {
		u64 due = server_poll(server);
		nfds_t count;

		if (server_may_stop(server))
			break;
		if (devices_poll(transport))
			due = server->now;
		due = min(due, listener_poll(transport, server->now));

		count = watch_nics(transport, fds);
		if (poll(fds, count, timeout_ms(due, ktime_get_ns())) <= 0)
			continue;
		handle_events(transport, fds, count);
		if (fds[FD_STOP].revents && !stops_slowly(server, stop_fd))
			break;
	}
}

static int serve(struct transport *transport, struct store *store, int stop_fd)
{
	struct server *server = &transport->server;
	int err;

	err = server_init(server, &server_ops, transport->server_config, store);
	if (err)
		return err;
	err = workers_start(&transport->workers, &server->snapshots, transport->wake_fd);
	if (!err)
		err = listener_listen(transport);
	if (!err) {
		service_ready();
		WRITE_ONCE(transport->serving, true);
		event_loop(transport, stop_fd);
		WRITE_ONCE(transport->serving, false);
	}
	if (server->drain.stopping && !server_may_stop(server))
		err = log_error(EINTR, "stopping before the drain has ended");

	workers_stop(&transport->workers);
	server_exit(server);
	workers_free(&transport->workers);
	return err;
}

int transport_serve(struct transport *transport, struct store *store, int stop_fd)
{
	static const char *const names[WORKQUEUES] = { "yonderd-memory", "yonderd-unlock" };
	struct work_thread *threads = transport->work_threads;
	int err = 0, id;

	for (id = 0; id < WORKQUEUES; id++) {
		threads[id].queue = &transport->server.workqueues[id];
		sem_init(&threads[id].started, 0, 0);
		err = pthread_create(&threads[id].thread, NULL, work_thread_main, &threads[id]);
		if (err)
			break;
		pthread_setname_np(threads[id].thread, names[id]);
	}
	if (err)
		err = log_error(err, "cannot start a thread: %s", strerror(err));
	else
		err = serve(transport, store, stop_fd);
	while (id--) {
		WRITE_ONCE(threads[id].stopping, true);
		sem_post(&threads[id].started);
		pthread_join(threads[id].thread, NULL);
	}
	return err;
}

int transport_numa_node(const struct transport *transport)
{
	struct ibv_device **devices;
	int node = -1;

	if (transport->listener.nic)
		return device_numa_node(transport->listener.nic->context->device);
	devices = ibv_get_device_list(NULL);
	if (!devices)
		return -1;
	if (devices[0])
		node = device_numa_node(devices[0]);
	for (int i = 0; devices[i]; i++)
		if (device_numa_node(devices[i]) != node)
			node = -1;
	ibv_free_device_list(devices);
	return node;
}

/* Find out now whether the locks will work, and not when a client comes. */
static int check_locks(struct transport *transport)
{
	struct listener *listener = &transport->listener;

	if (listener->nic)
		return device_take_locks(transport, listener->nic, listener->id);
	return transport->server_config->served_locks ? 0 : locks_probe(transport->config->locks);
}

int transport_open(struct transport *transport, const struct transport_config *config,
		   struct server_config *server_config)
{
	int err;

	*transport = (struct transport){ .config = config, .server_config = server_config };
	transport->events = rdma_create_event_channel();
	if (!transport->events)
		return log_error(ENODEV, "cannot use RDMA: %m; see 'rdma link', and load rdma_ucm");
	fcntl(transport->events->fd, F_SETFL, O_NONBLOCK);
	transport->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (transport->wake_fd < 0)
		err = log_error(errno, "cannot create an eventfd: %m");
	else
		err = listener_open(transport);
	if (!err)
		err = check_locks(transport);
	if (err)
		transport_close(transport);
	return err;
}

void transport_close(struct transport *transport)
{
	listener_close(transport);
	if (transport->locks.nic)
		locks_close(&transport->locks);
	for_each_nic(nic, transport)
		nic_close(nic);
	if (transport->wake_fd >= 0)
		close(transport->wake_fd);
	rdma_destroy_event_channel(transport->events);
}
