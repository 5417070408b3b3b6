// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>
#include <linux/kernel.h>
#include <linux/ktime.h>
#include <linux/limits.h>
#include <yonder/redo.h>

#include "../log.h"
#include "../service.h"
#include "conn.h"
#include "transport.h"

#define LISTEN_BACKLOG	256

static struct transport *to_transport(struct server *server)
{
	return container_of(server, struct transport, server);
}

static u64 read_clock(struct server *server)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

static int expose(struct server *server, void *memory, size_t len, struct window *window)
{
	int access = IBV_ACCESS_LOCAL_WRITE | NIC_REMOTE_ACCESS;
	struct ibv_mr *mr;

	if (server->config->served_locks)
		access &= ~IBV_ACCESS_REMOTE_ATOMIC;
	mr = ibv_reg_mr_iova(to_transport(server)->nic.store_pd, memory, len, window->addr, access);
	if (!mr)
		return -(errno ?: ENOMEM);
	window->handle = mr;
	window->rkey = mr->rkey;
	return 0;
}

static void revoke_window(struct server *server, struct window *window)
{
	/* The memory is about to get another owner. */
	if (ibv_dereg_mr(window->handle)) {
		log_line("cannot revoke access to memory: %m");
		abort();
	}
}

static int read_locks(struct server *server, u32 first, u32 count, u64 *words)
{
	return loopback_read(&to_transport(server)->loopback, first, count, words);
}

static int free_lock(struct server *server, u32 word, u64 connection)
{
	return loopback_free_lock(&to_transport(server)->loopback, word, connection);
}

static const struct server_ops server_ops = {
	.clock = read_clock,
	.expose = expose,
	.revoke = revoke_window,
	.read_locks = read_locks,
	.free_lock = free_lock,
	.send = conn_send,
	.drain = conn_drain,
	.end_calls = conn_end_calls,
	.disconnect = conn_disconnect,
	.release = conn_release,
};

static void completion_event(struct transport *transport)
{
	struct ibv_cq *cq;
	void *conn;

	if (ibv_get_cq_event(transport->completions, &cq, &conn))
		return;
	ibv_ack_cq_events(cq, 1);
	conn_drain(&((struct conn *)conn)->session);
}

/* The only news of a lane that a client has broken with a bad verb. */
static void device_event(struct transport *transport)
{
	struct ibv_async_event event;
	struct conn *conn = NULL;

	if (ibv_get_async_event(transport->nic.context, &event)) {
		transport->broken |= errno == EIO;
		return;
	}
	switch (event.event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		conn = event.element.qp->qp_context;
		break;
	case IBV_EVENT_CQ_ERR:
		if (event.element.cq->channel == transport->completions)
			conn = event.element.cq->cq_context;
		break;
	case IBV_EVENT_DEVICE_FATAL:
		transport->broken = true;
		break;
	default:
		break;
	}
	if (conn)
		session_fail(&conn->session, ibv_event_type_str(event.event_type));
	ibv_ack_async_event(&event);
}

/* The next server_run() finds out which. */
static void job_event(struct transport *transport)
{
	eventfd_t count;

	eventfd_read(transport->server.runs.config.wake_fd, &count);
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

static void event_loop(struct transport *transport, int stop_fd)
{
	static void (*const handlers[])(struct transport *transport) = {
		accept_event, device_event, completion_event, job_event,
	};
	struct pollfd fds[] = {
		{ transport->events->fd, POLLIN },
		{ transport->nic.context->async_fd, POLLIN },
		{ transport->completions->fd, POLLIN },
		{ transport->server.runs.config.wake_fd, POLLIN },
		{ stop_fd, POLLIN },
	};

	/* One handler can destroy what made the next one's descriptor ready. */
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
		fcntl(fds[i].fd, F_SETFL, fcntl(fds[i].fd, F_GETFL) | O_NONBLOCK);

	while (!transport->broken) {
		u64 due = server_run(&transport->server);

		if (server_may_stop(&transport->server))
			break;
		if (poll(fds, ARRAY_SIZE(fds), timeout_ms(due, read_clock(NULL))) <= 0)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
			if (fds[i].revents && !transport->broken)
				handlers[i](transport);
		if (fds[ARRAY_SIZE(handlers)].revents && !stops_slowly(&transport->server, stop_fd))
			break;
	}
}

static int start_listening(struct transport *transport, const struct server_config *config)
{
	char addr[YONDER_ADDR_SIZE];

	address_format(rdma_get_local_addr(transport->listener), addr);
	if (rdma_listen(transport->listener, LISTEN_BACKLOG))
		return log_error(errno, "cannot listen on %s: %m", addr);
	log_line("listening on %s through %s, with %u lock groups in %s memory", addr,
		 nic_name(&transport->nic), config->lock_groups,
		 config->device_locks ? "device" : "host");
	service_ready();
	return 0;
}

int transport_serve(struct transport *transport, const struct server_config *config,
		    struct store *store, int stop_fd)
{
	int err = server_init(&transport->server, &server_ops, config, store);

	if (err)
		return err;
	err = workers_start(&transport->workers, &transport->nic, &transport->server.views) ?:
	      start_listening(transport, config);
	if (!err)
		event_loop(transport, stop_fd);
	if (transport->server.drain.stopping && !server_may_stop(&transport->server))
		err = log_error(EINTR, "stopping before the drain has ended");

	workers_stop(&transport->workers);
	if (transport->broken) {
		runs_exit(&transport->server.runs);
		return log_error(ENODEV, "%s has failed or been removed",
				 nic_name(&transport->nic));
	}
	server_exit(&transport->server);
	workers_free(&transport->workers);
	return err;
}

static int bind_listener(struct transport *transport, struct sockaddr *addr)
{
	char text[YONDER_ADDR_SIZE];

	address_format(addr, text);
	if (!rdma_bind_addr(transport->listener, addr))
		return 0;
	if (errno == EADDRINUSE)
		return log_error(errno, "cannot listen on %s: the port is in use", text);
	if (errno == ENODEV || errno == EADDRNOTAVAIL)
		return log_error(errno,
				 "cannot listen on %s: no RDMA device of this host has that address; see 'rdma link'",
				 text);
	return log_error(errno, "cannot listen on %s: %m", text);
}

static int open_nic(struct transport *transport)
{
	struct rdma_cm_id *id = transport->listener;
	struct ibv_context **devices, *only;
	int count = 0;

	if (id->verbs)
		return nic_open(&transport->nic, id->verbs, id->port_num,
				&id->route.addr.addr.ibaddr.sgid);

	/* A wildcard address names no device. */
	devices = rdma_get_devices(&count);
	only = devices && count == 1 ? devices[0] : NULL;
	if (devices)
		rdma_free_devices(devices);
	if (!only)
		return log_error(ENODEV,
				 "this host has %d RDMA devices: give --listen the address of one",
				 count);
	return nic_open(&transport->nic, only, 1, &(union ibv_gid){});
}

int transport_open(struct transport *transport, struct sockaddr *addr, enum locks_place place,
		   struct server_config *config)
{
	struct locks *locks = &transport->locks;
	int err;

	*transport = (struct transport){ .events = rdma_create_event_channel() };
	if (!transport->events)
		return log_error(ENODEV, "cannot use RDMA: %m; see 'rdma link', and load rdma_ucm");
	if (rdma_create_id(transport->events, &transport->listener, NULL, RDMA_PS_TCP)) {
		err = log_error(EIO, "cannot use the RDMA connection manager: %m");
		goto destroy_events;
	}
	err = bind_listener(transport, addr) ?: open_nic(transport);
	if (err)
		goto destroy_listener;
	err = locks_create(locks, &transport->nic, place);
	if (err)
		goto close_nic;
	err = loopback_open(&transport->loopback, &transport->nic, locks->mr->rkey);
	if (err)
		goto destroy_locks;
	transport->completions = ibv_create_comp_channel(transport->nic.context);
	if (!transport->completions) {
		err = log_error(EIO, "cannot create a completion channel: %m");
		goto close_loopback;
	}

	config->lock_rkey = locks->mr->rkey;
	config->lock_groups = locks->size / (YONDER_LOCK_GROUP_WORDS * sizeof(u64));
	config->device_locks = locks->dm;
	return 0;

close_loopback:
	loopback_close(&transport->loopback);
destroy_locks:
	locks_destroy(locks);
close_nic:
	nic_close(&transport->nic);
destroy_listener:
	rdma_destroy_id(transport->listener);
destroy_events:
	rdma_destroy_event_channel(transport->events);
	return err;
}

void transport_close(struct transport *transport)
{
	ibv_destroy_comp_channel(transport->completions);
	loopback_close(&transport->loopback);
	locks_destroy(&transport->locks);
	nic_close(&transport->nic);
	rdma_destroy_id(transport->listener);
	rdma_destroy_event_channel(transport->events);
}
