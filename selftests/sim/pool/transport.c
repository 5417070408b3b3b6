// SPDX-License-Identifier: GPL-2.0-only
/* A server's threads and its end of the network, in place of userspace/server/rdma/ and main.c. */
#include <errno.h>
#include <sodium/randombytes.h>
#include <stdarg.h>
#include <yonder/wire/call.h>

#include "control/server.h"
#include "offload/serve_lock.h"
#include "store.h"
#include "util/log.h"

/* One run of yonderd. */
struct process {
	struct machine machine;
	u32 nr;
	bool alive;
	bool listening;
	bool silent;			/* its host is down */
	bool told_to_stop;
	struct sim_server_options options;
	struct server_config config;
	struct store store;
	struct server server;
	u64 *locks;			/* unless they are served */
	bool has_work;			/* for the control thread */
	u32 workers;
	struct list_head inbox;		/* packets for the control thread */
	struct list_head calls;		/* and for the workers */
	struct list_head control_waits;
	struct list_head workers_wait;
};

struct conn {
	struct session session;
	struct qp *qps[1 + YONDER_WIRE_LANES_MAX];	/* the control queue pair first */
	u32 nr_qps;
	u32 in_calls;
	bool calls_ended;
};

static struct process processes[NET_SERVERS_MAX];

static struct process *this_process(void)
{
	return container_of(here, struct process, machine);
}

static struct conn *conn_of(struct session *session)
{
	return container_of(session, struct conn, session);
}

void log_line(const char *format, ...)
{
	va_list args;

	if (!tracing)
		return;
	trace_prefix();
	fputs("logs: ", stdout);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void log_limited(const char *format, ...) __attribute__((alias("log_line")));

typeof(randombytes_buf) __wrap_randombytes_buf;
typeof(randombytes_uniform) __wrap_randombytes_uniform;

void __wrap_randombytes_buf(void *bytes, size_t len)
{
	dice_fill(bytes, len);
}

u32 __wrap_randombytes_uniform(u32 limit)
{
	return below(limit);
}

static void wake(struct process *process)
{
	process->has_work = true;
	fibers_wake(&process->control_waits);
}

static u64 op_clock(struct server *server)
{
	return ktime_get_ns();
}

static void work_main(void *queue)
{
	workqueue_execute(queue);
	wake(this_process());
}

static void op_start_work(struct workqueue *queue)
{
	fiber_start(here, work_main, queue, "work");
}

static void op_wait_work(struct workqueue *queue)
{
	fiber_sleep(any_delay());
}

static int op_reg_mr(struct server *server, u32 device, void *memory, size_t len, u64 addr,
		     struct registration *registration)
{
	registration->rkey = net_mr_register(this_process()->nr, memory, addr, len,
					     memory < server->store->data ? MR_REDO : MR_SEGMENT);
	return 0;
}

static int op_dereg_mr(struct server *server, u32 device, struct registration *registration)
{
	net_mr_revoke(registration->rkey);
	return 0;
}

static int op_read_locks(struct server *server, u32 first, u32 count, u64 *words)
{
	fiber_sleep(any_delay());
	memcpy(words, this_process()->locks + first, count * sizeof(*words));
	return 0;
}

static int op_free_lock(struct server *server, u32 word, u64 connection)
{
	bool held = __sync_bool_compare_and_swap(&this_process()->locks[word], connection, 0);

	fiber_sleep(any_delay());
	return held;
}

static void trace_message(const struct qp *qp, const void *message, u32 len)
{
	static const char *const types[] = { "", "request", "reply", "notice", "ack" };
	const struct yonder_wire_header *header = message;

	if (header->type >= ARRAY_SIZE(types))
		return;
	trace("h%u>s%u#%u %s %u, tag %llu%s%s %.*s", qp->host->nr, qp->server, qp->nr,
	      types[header->type], header->op, le64_to_cpu(header->tag), header->status ? ": " : "",
	      header->status ? strerrorname_np(le16_to_cpu(header->status)) : "",
	      header->status ? (int)(len - sizeof(*header)) : 0, (const char *)(header + 1));
}

static void op_send(struct session *session, const void *message, u32 len)
{
	struct qp *qp = conn_of(session)->qps[0];

	trace_message(qp, message, len);
	observe(sends, qp, message, len);
	fiber_check_alive();
	if (!qp->severed)
		qp_send(qp, PACKET_SEND, message, len);
}

static struct conn *admit(struct process *process, const struct yonder_wire_connect *request,
			  const struct qp *qp)
{
	char peer[YONDER_ADDR_SIZE];
	struct session *session;
	struct conn *conn;

	if (qp->is_lane) {
		session = session_admit_lane(&process->server, request);
		return session ? conn_of(session) : NULL;
	}
	if (!server_has_room(&process->server))
		return NULL;
	conn = calloc(1, sizeof(*conn));
	snprintf(peer, sizeof(peer), "198.51.100.%u:%u", qp->host->nr + 1, qp->nr);
	session_start(&process->server, &conn->session, 0, peer);
	return conn;
}

static void take_connect(struct process *process, struct qp *qp, const void *request)
{
	struct conn *conn = admit(process, request, qp);
	struct yonder_wire_accept answer = {
		.magic = cpu_to_le32(YONDER_WIRE_MAGIC),
		.version = cpu_to_le16(YONDER_WIRE_VERSION),
	};

	if (conn) {
		qp->remote = conn;
		qp->accepted = true;
		conn->qps[conn->nr_qps++] = qp;
	} else {
		answer.refusal = cpu_to_le16(qp->is_lane ? YONDER_WIRE_REFUSED_TOKEN :
							   YONDER_WIRE_REFUSED_BUSY);
	}
	qp_send(qp, conn ? PACKET_ACCEPT : PACKET_REJECT, &answer, sizeof(answer));
}

/* The packet stays in the inbox meanwhile, so that it is freed if the server dies. */
static void take_packet(struct process *process, struct packet *packet)
{
	struct conn *conn = packet->qp->remote;

	if (packet->type == PACKET_CONNECT) {
		take_connect(process, packet->qp, packet->bytes);
	} else if (conn && packet->type == PACKET_DISCONNECT) {
		session_fail(&conn->session, "its queue pair has ended");
	} else if (conn) {
		trace_message(packet->qp, packet->bytes, packet->len);
		session_receive(&conn->session, packet->bytes, packet->len);
	}
	list_del(&packet->node);
	packet_free(packet);
}

static void op_drain(struct session *session)
{
	struct packet *packet, *next;

	list_for_each_entry_safe(packet, next, &this_process()->inbox, node)
		if (packet->qp->remote == conn_of(session))
			take_packet(this_process(), packet);
}

static bool op_end_calls(struct session *session)
{
	struct conn *conn = conn_of(session);

	conn->calls_ended = true;
	if (conn->in_calls)
		return false;
	for (u32 i = 0; i < conn->nr_qps; i++)
		qp_sever(conn->qps[i], true);
	return true;
}

static void op_disconnect(struct session *session)
{
	struct conn *conn = conn_of(session);

	for (u32 i = 0; i < conn->nr_qps; i++)
		conn->qps[i]->remote = NULL;
}

static void op_release(struct session *session)
{
	struct conn *conn = conn_of(session);

	for (u32 i = 0; i < conn->nr_qps; i++)
		qp_fenced(conn->qps[i]);
	free(conn);
}

static const struct server_ops ops = {
	.clock = op_clock,
	.start_work = op_start_work,
	.wait_work = op_wait_work,
	.reg_mr = op_reg_mr,
	.dereg_mr = op_dereg_mr,
	.read_locks = op_read_locks,
	.free_lock = op_free_lock,
	.send = op_send,
	.drain = op_drain,
	.end_calls = op_end_calls,
	.disconnect = op_disconnect,
	.release = op_release,
};

void transport_receive(struct packet *packet)
{
	struct process *process = &processes[packet->qp->server];

	if (!process->listening) {
		if (packet->type == PACKET_CONNECT && !process->silent)
			qp_send(packet->qp, PACKET_REJECT, NULL, 0);
		packet_free(packet);
	} else if (packet->type == PACKET_SEND && packet->qp->is_lane) {
		packet->queued_at = now;
		list_add_tail(&packet->node, &process->calls);
		fibers_wake(&process->workers_wait);
	} else {
		list_add_tail(&packet->node, &process->inbox);
		wake(process);
	}
}

static u32 clock_ms(void)
{
	return ktime_get_ns() / NSEC_PER_MSEC;
}

static bool is_fresh(const void *header)
{
	const struct yonder_wire_call *call = header;

	return yonder_wire_fresh(le32_to_cpu(call->clock), clock_ms());
}

struct call {
	struct yonder_wire_call header;
	u8 body[YONDER_WIRE_CALL_MAX];
};

static void answer(struct snapshot_reader *reader, struct qp *qp, const struct call *call, u32 len,
		   struct call *reply)
{
	struct conn *conn = qp->remote;
	struct yonder_served_call served = {
		.connection = conn->session.id,
		.request = call->body,
		.len = len - sizeof(call->header),
		.reply = reply->body,
		.room = sizeof(reply->body),
		.overloaded = one_in(liberties.overload_odds),
		.fresh = is_fresh,
		.arg = &call->header,
	};

	len = sizeof(reply->header);
	reply->header = call->header;
	conn->in_calls++;
	if (is_fresh(&call->header)) {
		u32 body_len = call_serve(&this_process()->server.snapshots, reader,
					  le16_to_cpu(call->header.kind), &served);

		observe(answers, reply->body, &body_len);
		len += body_len;
		tally(calls);
	} else {
		reply->header.kind = cpu_to_le16(YONDER_WIRE_CALL_STALE);
		reply->header.clock = cpu_to_le32(clock_ms());
		tally(stale_calls);
	}
	conn->in_calls--;
	trace("h%u>s%u#%u call of %u bytes: %u", qp->host->nr, qp->server, qp->nr, served.len, len);
	if (!qp->severed)
		qp_send(qp, PACKET_SEND, reply, len);
}

static void worker_main(void *reader)
{
	struct process *process = this_process();
	struct call *reply = malloc(sizeof(*reply)), *call;
	struct packet *packet;
	struct qp *qp;
	u32 len;

	running->racing = true;
	while (process->listening) {
		packet = list_first_entry_or_null(&process->calls, struct packet, node);
		if (!packet) {
			fiber_wait(&process->workers_wait, NEVER);
			continue;
		}
		running->call_came_at = packet->queued_at;
		qp = packet->qp;
		len = packet->len;
		call = memcpy(malloc(len), packet->bytes, len);
		list_del(&packet->node);
		packet_free(packet);
		if (qp->remote && !((struct conn *)qp->remote)->calls_ended)
			answer(reader, qp, call, len, reply);
		free(call);
	}
	free(reply);
	process->workers--;
	wake(process);
}

static void start_serving(struct process *process)
{
	struct store_config store = sim_store_config(process->nr, process->options.size);
	size_t lock_bytes = process->config.lock_groups * YONDER_LOCK_GROUP_WORDS * sizeof(u64);
	struct qp *qp;

	if (!process->config.served_locks) {
		process->locks = calloc(1, lock_bytes);
		process->config.lock_rkey =
			net_mr_register(process->nr, process->locks, 0, lock_bytes, MR_LOCKS);
	}
	if (store_open(&process->store, &store) ||
	    server_init(&process->server, &ops, &process->config, &process->store))
		fail("the server refuses its own store");
	tally_add(replays_at_restart, process->server.replays);
	process->server.replays = 0;
	for_each_qp(qp)
		if (qp->server == process->nr && qp->accepted)
			qp_fenced(qp);
	process->listening = true;
	for (; process->workers < process->config.threads; process->workers++)
		fiber_start(here, worker_main, &process->server.snapshots.readers[process->workers],
			    "call");
}

static void serve(struct process *process)
{
	struct server *server = &process->server;
	bool stopping = false;
	u64 due;

	for (;;) {
		process->has_work = false;
		while (!list_empty(&process->inbox))
			take_packet(process,
				    list_first_entry(&process->inbox, struct packet, node));
		if (process->told_to_stop && !process->config.drain_on_stop)
			return;
		if (process->told_to_stop && !stopping)
			server_begin_stopping(server);
		stopping = process->told_to_stop;
		due = machine_time(server_poll(server));
		if (stopping && server_may_stop(server))
			return;
		if (process->has_work || !fiber_wait(&process->control_waits, due))
			fiber_sleep(any_delay());
	}
}

static void stop_serving(struct process *process)
{
	process->listening = false;
	fibers_wake(&process->workers_wait);
	while (process->workers)
		fiber_wait(&process->control_waits, NEVER);
	server_exit(&process->server);
	if (store_save(&process->store))
		fail("the server cannot save its store");
	store_close(&process->store);
	net_mr_revoke_all(process->nr);
	free(process->locks);
	machine_assert_empty();
}

static void control_main(void *arg)
{
	struct process *process = arg;

	start_serving(process);
	serve(process);
	stop_serving(process);
	sim_server_kill(process->nr, false);
}

const char *sim_server_address(u32 nr)
{
	static const char *const addresses[NET_SERVERS_MAX] = {
		"192.0.2.1:9663", "192.0.2.2:9663", "192.0.2.3:9663", "192.0.2.4:9663",
		"192.0.2.5:9663", "192.0.2.6:9663", "192.0.2.7:9663", "192.0.2.8:9663",
	};

	return addresses[nr];
}

void sim_server_start(u32 nr, const struct sim_server_options *options)
{
	struct process *process = &processes[nr];

	/* What was left of the last run goes first. */
	while (event_pending(&process->machine.reap))
		fiber_sleep(1);
	memset(process, 0, sizeof(*process));
	machine_init(&process->machine, 's', nr);
	process->nr = nr;
	process->alive = true;
	process->options = *options;
	process->config = (struct server_config){
		.fence_ms = options->fence_ms,
		.threads = options->threads,
		.lock_groups = options->lock_groups,
		.served_locks = options->served_locks,
		.host = { 's', '0' + nr },
	};
	INIT_LIST_HEAD(&process->inbox);
	INIT_LIST_HEAD(&process->calls);
	INIT_LIST_HEAD(&process->control_waits);
	INIT_LIST_HEAD(&process->workers_wait);
	fiber_start(&process->machine, control_main, process, "control");
}

struct machine *sim_server_machine(u32 nr)
{
	return processes[nr].alive ? &processes[nr].machine : NULL;
}

static void free_packets(struct list_head *packets)
{
	struct packet *packet, *next;

	list_for_each_entry_safe(packet, next, packets, node)
		packet_free(packet);
	INIT_LIST_HEAD(packets);
}

void sim_server_kill(u32 nr, bool host_too)
{
	struct process *process = &processes[nr];
	struct qp *qp;

	tally_add(fences, process->server.fences);
	tally_add(replays, process->server.replays);
	tally_add(locks_freed, process->config.served_locks ? 0 : process->server.locks_freed);
	tally_add(served_locks_freed,
		  process->config.served_locks ? process->server.locks_freed : 0);
	process->alive = false;
	process->listening = false;
	process->silent = host_too;
	for_each_qp(qp) {
		if (qp->server == nr && qp->accepted) {
			qp_sever(qp, !host_too);
			qp->remote = NULL;
		}
	}
	net_mr_revoke_all(nr);
	free_packets(&process->inbox);
	free_packets(&process->calls);
	machine_kill(&process->machine);
}

void sim_server_stop(u32 nr, bool drain)
{
	processes[nr].told_to_stop = true;
	processes[nr].config.drain_on_stop = drain;
	wake(&processes[nr]);
}

void sim_server_break(struct qp *qp)
{
	struct packet *packet = must_alloc(1, sizeof(*packet));

	*packet = (struct packet){ .qp = qp, .type = PACKET_DISCONNECT };
	transport_receive(packet);
	qp_sever(qp, true);
}

int sim_server_held_lock(u32 nr)
{
	struct process *process = &processes[nr];
	u64 holder;

	for (u32 word = 0; word < process->config.lock_groups * YONDER_LOCK_GROUP_WORDS; word++) {
		if (process->locks)
			holder = process->locks[word];
		else
			yonder_lock_table_read(process->server.snapshots.locks, word, 1, &holder);
		if (holder)
			return word;
	}
	return -1;
}

void sim_server_free_locks(u32 nr, u64 connection)
{
	struct yonder_lock_table *locks = processes[nr].server.snapshots.locks;
	u32 words = processes[nr].config.lock_groups * YONDER_LOCK_GROUP_WORDS;

	for (u32 word = 0; locks && word < words; word++)
		yonder_lock_table_free(locks, word, connection);
}

u32 sim_server_call(u32 nr, const struct yonder_served_call *call)
{
	struct snapshots *snapshots = &processes[nr].server.snapshots;

	return call_serve(snapshots, snapshots->readers, YONDER_WIRE_CALL_INDEX, call);
}

u64 sim_server_used_bytes(u32 nr)
{
	return store_used_bytes(&processes[nr].store);
}
