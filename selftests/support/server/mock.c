// SPDX-License-Identifier: GPL-2.0-only

#include <sanitizer/lsan_interface.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <linux/kernel.h>
#include <linux/ktime.h>
#include <yonder/wire/lease.h>

#include "mock.h"
#include "server/util/log.h"

#define TICK_MS	10
#define BEAT_MS	1000

struct mock_session {
	struct session session;
	struct mock_link *link;
};

struct mock_server servers[SERVERS];
struct host hosts[HOSTS];
u64 clock_ms;
struct store_config mock_stores[SERVERS];
bool mock_serves_locks;

#define for_each_host(pos)	for (struct host *pos = hosts; pos < hosts + HOSTS; pos++)

/* The servers' log is shown only on request. */
void log_line(const char *format, ...)
{
	va_list args;

	if (!getenv("YONDER_VERBOSE"))
		return;
	va_start(args, format);
	printf("# %llu: ", clock_ms);
	vprintf(format, args);
	putchar('\n');
	va_end(args);
}

void log_limited(const char *format, ...) __attribute__((alias("log_line")));

static struct mock_server *to_mock(struct server *server)
{
	return container_of(server, struct mock_server, server);
}

static struct mock_link *link_of(struct session *session)
{
	return container_of(session, struct mock_session, session)->link;
}

static u64 mock_clock(struct server *server)
{
	return clock_ms * NSEC_PER_MSEC;
}

/* Work runs at once, unless the test has its queue hang. */
static void mock_start_work(struct workqueue *queue)
{
	if (!to_mock(queue->server)->hangs[queue->id])
		workqueue_execute(queue);
}

void mock_finish_work(u32 server, enum workqueue_id id)
{
	struct workqueue *queue = &servers[server].server.workqueues[id];

	require(queue->running && !queue->finished);
	workqueue_execute(queue);
	servers[server].due = 0;
}

static int mock_reg_mr(struct server *server, u32 device, void *memory, size_t len, u64 addr,
		       struct registration *key)
{
	struct mock_server *mock = to_mock(server);

	if (mock->full_devices & BIT(device))
		return -ENOMEM;
	/* As on a ConnectX, the key that was revoked last is the next to be given out. */
	if (mock->nr_revoked)
		key->rkey = mock->revoked[--mock->nr_revoked];
	else if (mock->last_rkey + 1 < MRS)
		key->rkey = ++mock->last_rkey;
	else
		return -ENOMEM;
	require(!((addr ^ (uintptr_t)memory) % SZ_1G));
	mock->mrs[key->rkey] = (struct mock_mr){ memory, addr, len, device };
	mock->locked += len;
	mock->most_locked = max(mock->most_locked, mock->locked);
	return 0;
}

static int mock_dereg_mr(struct server *server, u32 device, struct registration *key)
{
	struct mock_server *mock = to_mock(server);

	require(mock->mrs[key->rkey].memory && mock->mrs[key->rkey].device == device);
	if (mock->stuck_devices & BIT(device))
		return -EIO;
	mock->locked -= mock->mrs[key->rkey].len;
	mock->mrs[key->rkey] = (struct mock_mr){};
	mock->revoked[mock->nr_revoked++] = key->rkey;
	return 0;
}

static void *reach(u32 server, __le32 rkey, __le64 addr)
{
	const struct mock_mr *mr = &servers[server].mrs[le32_to_cpu(rkey)];
	u64 offset = le64_to_cpu(addr) - mr->addr;

	return offset < mr->len ? mr->memory + offset : NULL;
}

void *mock_memory(u32 server, const struct yonder_wire_key *key)
{
	return reach(server, key->rkey, key->addr);
}

void *mock_redo_slots(u32 server, const struct client *client)
{
	return reach(server, client->welcome.redo_rkey, client->welcome.redo_addr);
}

static int mock_read_locks(struct server *server, u32 first, u32 count, u64 *words)
{
	require(first + count <= ARRAY_SIZE(to_mock(server)->locks));
	memcpy(words, to_mock(server)->locks + first, count * sizeof(*words));
	return to_mock(server)->locks_fail ? -EIO : 0;
}

static int mock_free_lock(struct server *server, u32 word, u64 connection)
{
	struct mock_server *mock = to_mock(server);

	if (mock->on_unlock)
		mock->on_unlock();
	return __sync_bool_compare_and_swap(&mock->locks[word], connection, 0);
}

static void mock_send(struct session *session, const void *message, u32 len)
{
	if (link_of(session)->session == session)
		client_deliver(&link_of(session)->client, message, len);
}

static void beat(struct mock_link *link)
{
	client_send(&link->client, (struct yonder_wire_header){ .type = YONDER_WIRE_BEAT }, NULL,
		    0);
}

static void mock_drain(struct session *session)
{
	if (link_of(session)->beat_queued)
		beat(link_of(session));
	link_of(session)->beat_queued = false;
}

static bool mock_end_calls(struct session *session)
{
	return !link_of(session)->in_call;
}

static void mock_disconnect(struct session *session)
{
	if (link_of(session)->session == session)
		link_of(session)->session = NULL;
}

static void mock_release(struct session *session)
{
	free(container_of(session, struct mock_session, session));
}

static const struct server_ops mock_ops = {
	.clock = mock_clock,
	.start_work = mock_start_work,
	.wait_work = workqueue_execute,
	.reg_mr = mock_reg_mr,
	.dereg_mr = mock_dereg_mr,
	.read_locks = mock_read_locks,
	.free_lock = mock_free_lock,
	.send = mock_send,
	.drain = mock_drain,
	.end_calls = mock_end_calls,
	.disconnect = mock_disconnect,
	.release = mock_release,
};

/* As in the real loop, a server runs only after an event, or when it asked to. */
static bool run_servers(void)
{
	bool ran = false;

	for (struct mock_server *mock = servers; mock < servers + SERVERS; mock++) {
		for (u32 spins = 0; mock->due <= mock_clock(NULL); spins++) {
			require(spins < 1000);
			mock->due = server_poll(&mock->server);
			ran = true;
		}
	}
	return ran;
}

static void link_send(struct client *client, const void *message, u32 len)
{
	struct session *session = container_of(client, struct mock_link, client)->session;
	void *exact;

	if (!session)
		return;
	/* So that reading past its end is caught. */
	exact = memcpy(must_alloc(len), message, len);
	to_mock(session->server)->due = 0;
	session_receive(session, exact, len);
	free(exact);
}

static bool link_pump(struct client *client)
{
	run_servers();
	return false;
}

struct client *mock_dial(struct mock_link *link, u32 server)
{
	struct mock_session *mock = must_alloc(sizeof(*mock));

	*link = (struct mock_link){
		.client = { .send = link_send, .pump = link_pump },
		.session = &mock->session,
	};
	snprintf(link->client.server.addr, sizeof(link->client.server.addr), "%u", server);
	mock->link = link;
	session_start(&servers[server].server, &mock->session, servers[server].device, "mock");
	servers[server].due = 0;
	return &link->client;
}

static void forget_relays(struct host *host, struct client *client)
{
	for (size_t i = 0; i < ARRAY_SIZE(host->relays); i++)
		if (host->relays[i].from == client)
			host->relays[i].from = NULL;
}

void host_connect(struct host *host, u32 server)
{
	forget_relays(host, &host->links[server].client);
	if (!server) {
		memset(host->modes, 0, sizeof(host->modes));
		host->valid_until = clock_ms + TERM_MS;
	}
	host->frozen = false;
	require(!client_greet(mock_dial(&host->links[server], server), host - hosts + 1, NULL));
}

void host_hang_up(struct host *host, u32 server)
{
	if (!host->links[server].session)
		return;
	session_fail(host->links[server].session, "it hung up");
	servers[server].due = 0;
	run_servers();
}

void host_die(struct host *host)
{
	host->frozen = true;
	for (u32 server = 0; server < SERVERS; server++)
		host_hang_up(host, server);
}

void host_open(struct host *host, u64 id, u32 flags)
{
	require(!call(host->home, OPEN, open, .object = LE64(id), .flags = LE32(flags)));
	host->object = id;
	memset(host->modes, 0, sizeof(host->modes));
}

static void ack(struct client *client, struct yonder_wire_header notice, int status, bool unclean)
{
	notice.type = YONDER_WIRE_ACK;
	notice.status = cpu_to_le16(-status);
	notice.flags = LE32(unclean ? YONDER_WIRE_UNCLEAN : 0);
	client_send(client, notice, NULL, 0);
}

static void start_relay(struct host *host, struct client *from, const struct message *notice)
{
	const struct yonder_wire_relay *relay = (const void *)notice->body;
	struct client *to = relay->to.addr[0] == '0' ? host->home : host->other;
	struct relayed *slot = host->relays;

	if (to->server.id != relay->to.id) {
		ack(from, notice->header, -ENXIO, false);
		return;
	}
	host->fences += le32_to_cpu(relay->op) == YONDER_REQ_FENCE;
	while (slot->from)
		slot++;
	slot->from = from;
	slot->to = to;
	slot->notice = notice->header;
	slot->tag = client_post(to, le32_to_cpu(relay->op), relay->body,
				notice->len - sizeof(*relay));
}

static void finish_relays(struct host *host)
{
	struct message reply;

	for (size_t i = 0; i < ARRAY_SIZE(host->relays); i++) {
		struct relayed *slot = &host->relays[i];

		if (!slot->from)
			continue;
		if (client_take(slot->to, YONDER_WIRE_REPLY, slot->tag, &reply))
			ack(slot->from, slot->notice, -le16_to_cpu(reply.header.status), false);
		else if (!container_of(slot->to, struct mock_link, client)->session)
			ack(slot->from, slot->notice, -EHOSTDOWN, false);
		else
			continue;
		slot->from = NULL;
	}
}

static void set_lease(struct host *host, const struct yonder_wire_range *range)
{
	const u8 *keys = (const u8 *)(range + 1);
	u32 from_len = le16_to_cpu(range->from_len), mode = le32_to_cpu(range->mode);
	u32 first = from_len ? keys[0] - 'a' : 0;
	u32 end = range->to_len ? keys[from_len] - 'a' : LETTERS;
	bool recall = false;

	for (u32 key = first; key < end && key < LETTERS; key++) {
		recall |= host->modes[key] && mode != YONDER_LEASE_EXCLUSIVE;
		host->modes[key] = mode;
	}
	host->recalls += recall;
}

static void obey(struct host *host, struct client *from, const struct message *notice)
{
	const struct yonder_wire_notice *head = (const void *)notice->body;
	u8 op = notice->header.op;

	host->notices[op]++;
	if (op == YONDER_NOTICE_RELAY) {
		start_relay(host, from, notice);
		return;
	}
	if (op == YONDER_NOTICE_EVACUATE || op == YONDER_NOTICE_REPLAY) {
		ack(from, notice->header, 0, false);
		return;
	}
	host->epoch = le64_to_cpu(head->epoch);
	if (op == YONDER_NOTICE_LEASE)
		set_lease(host, (const void *)(head + 1));
	else if (op == YONDER_NOTICE_QUIESCE || op == YONDER_NOTICE_DROPPED ||
		 op == YONDER_NOTICE_REOPEN)
		memset(host->modes, 0, sizeof(host->modes));
	ack(from, notice->header, 0, host->unclean);
}

static void check_leases(void)
{
	for_each_host(a) {
		for (struct host *b = hosts; b < a; b++) {
			if (clock_ms >= a->valid_until || clock_ms >= b->valid_until)
				continue;
			for (u32 key = 0; key < LETTERS; key++) {
				u8 x = a->modes[key], y = b->modes[key];

				if (x && y && (x != y || x == YONDER_LEASE_EXCLUSIVE))
					die("hosts %td and %td hold '%c' as %u and %u", a - hosts,
					    b - hosts, 'a' + key, x, y);
			}
		}
	}
}

static void run_host(struct host *host)
{
	struct message notice;

	for (struct mock_link *link = host->links; link < host->links + SERVERS; link++) {
		while (!host->deaf && client_take(&link->client, YONDER_WIRE_NOTICE, 0, &notice)) {
			obey(host, &link->client, &notice);
			check_leases();
		}
	}
	finish_relays(host);
}

static void beat_host(struct host *host)
{
	struct message reply;
	u64 tag;

	for (u32 server = 0; server < SERVERS; server++)
		beat(&host->links[server]);
	if (!host_is_fenced(host, 0))
		host->valid_until = clock_ms + TERM_MS;
	if (!host->activity)
		return;
	tag = post(host->home, ACTIVITY, activity, LE64(host->object), LE32(host->activity));
	client_take(host->home, YONDER_WIRE_REPLY, tag, &reply);
}

static void settle(void)
{
	do {
		for_each_host(host)
			if (!host->frozen)
				run_host(host);
	} while (run_servers());
}

void mock_wait(u32 ms)
{
	settle();
	for (u32 waited = 0; waited < ms; waited += TICK_MS) {
		clock_ms += TICK_MS;
		for_each_host(host)
			if (!host->frozen && clock_ms % BEAT_MS == 0)
				beat_host(host);
		settle();
	}
}

int mock_await(struct client *client, u64 tag, u32 ms)
{
	u64 deadline = clock_ms + ms;
	int err;

	mock_wait(0);
	while ((err = client_result(client, tag)) == UNANSWERED && clock_ms < deadline)
		mock_wait(TICK_MS);
	return err;
}

int mock_server_start(u32 server)
{
	const struct store_config heap = { .kind = &heap_store, .size = STORE_SIZE };
	struct mock_server *mock = &servers[server];
	int err;

	*mock = (struct mock_server){
		.config = { .fence_ms = FENCE_MS, .threads = 2, .lock_groups = LOCK_GROUPS },
		.config.served_locks = mock_serves_locks,
	};
	err = store_open(&mock->store, mock_stores[server].kind ? &mock_stores[server] : &heap);
	if (err)
		return err;
	err = server_init(&mock->server, &mock_ops, &mock->config, &mock->store);
	if (err)
		store_close(&mock->store);
	return err;
}

void mock_server_stop(u32 server)
{
	struct mock_server *mock = &servers[server];

	mock->on_unlock = NULL;
	server_exit(&mock->server);
	if (!store_lasts(&mock->store))
		require(!mock->store.block_map.used && !mock->store.data_map.used);
	for (u32 rkey = 0; rkey < MRS; rkey++)
		require(!mock->mrs[rkey].memory ||
			mock->stuck_devices & BIT(mock->mrs[rkey].device));
	require(!store_save(&mock->store));
	store_close(&mock->store);
}

void mock_kill(u32 server)
{
	struct store *store = &servers[server].store;

	store->live = false;
	require(mmap(store->base, store->span, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, store->fd, 0) != MAP_FAILED);
}

void mock_restart(u32 server)
{
	mock_server_stop(server);
	require(!mock_server_start(server));
	for_each_host(host)
		if (!host->frozen)
			host_connect(host, server);
}

void mock_start(void)
{
	require(sodium_init() >= 0);
	clock_ms = BEAT_MS;
	for (u32 server = 0; server < SERVERS; server++)
		require(!mock_server_start(server));
	for_each_host(host) {
		*host = (struct host){
			.home = &host->links[0].client,
			.other = &host->links[1].client,
		};
		for (u32 server = 0; server < SERVERS; server++)
			host_connect(host, server);
	}
	settle();
}

void mock_stop_quickly(void)
{
	for (u32 server = 0; server < SERVERS; server++)
		mock_server_stop(server);
	memset(servers, 0, sizeof(servers));
}

void mock_stop(void)
{
	mock_stop_quickly();
	/* The harness ends a test with _exit(), which checks nothing. */
	require(!__lsan_do_recoverable_leak_check());
}
