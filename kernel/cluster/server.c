// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each server has a thread that connects, waits for the failure, cleans up and
 * starts over. A thread rather than a work item, since a host that swaps to the
 * server may have no memory for a new worker until the reconnect is done.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/kthread.h>
#include <linux/moduleparam.h>
#include <linux/percpu.h>
#include <linux/random.h>
#include <linux/reboot.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/deadline.h"
#include "base/latency.h"
#include "base/trace.h"
#include "base/why.h"
#include "cluster/address.h"
#include "cluster/event.h"
#include "cluster/membership.h"
#include "cluster/server.h"

#define BACKOFF_MS_MIN	20U
#define BACKOFF_MS_MAX	2000U
#define FAREWELL_MS	1000

/* A charp parameter would stop at 1024 bytes. */
static char initial_list[YONDER_SERVERS_MAX * YONDER_ADDR_SIZE];
module_param_string(servers, initial_list, sizeof(initial_list), 0444);
MODULE_PARM_DESC(servers, "Members of the pool, one or more, as ADDR[:PORT][,...] with ADDR IPv4 or [IPv6]");

static const struct yonder_server_ops *pool_ops;

/* Only one task at a time changes the list, so that one may read it without the lock. */
static DEFINE_SPINLOCK(list_lock);
static struct yonder_server *servers[YONDER_SERVERS_MAX];

static atomic_long_t epoch;

static const struct {
	const char *name;
	unsigned int next;
} phases[] = {
	[YONDER_PHASE_WAITING] = {
		"waiting", BIT(YONDER_PHASE_CONNECTING) | BIT(YONDER_PHASE_REMOVED) },
	[YONDER_PHASE_CONNECTING] = {
		"connecting", BIT(YONDER_PHASE_UP) | BIT(YONDER_PHASE_DRAINING) },
	[YONDER_PHASE_UP] = { "up", BIT(YONDER_PHASE_DRAINING) },
	[YONDER_PHASE_DRAINING] = { "draining", BIT(YONDER_PHASE_WAITING) },
	[YONDER_PHASE_REMOVED] = { "removed", 0 },
};

static void move_epoch(void)
{
	atomic_long_inc_return(&epoch);
	yonder_event_signal();
}

static void change_phase(struct yonder_server *server, enum yonder_server_phase phase)
{
	enum yonder_server_phase old;

	spin_lock(&server->lock);
	old = server->phase;
	WARN_ON_ONCE(!(phases[old].next & BIT(phase)));
	server->phase = phase;
	if (phase == YONDER_PHASE_UP)
		server->connects++;
	trace_yonder_server_phase(server->name, phases[phase].name, server->why);
	spin_unlock(&server->lock);

	if (old == YONDER_PHASE_UP || phase == YONDER_PHASE_UP || phase == YONDER_PHASE_REMOVED)
		move_epoch();
	else if (phase == YONDER_PHASE_DRAINING)
		yonder_event_signal();
}

/* A second connection to one server would have the first one fenced. */
static int conn_claim(void *owner, struct yonder_conn *conn, u64 id)
{
	struct yonder_server *server = owner;
	char why[YONDER_WHY_SIZE] = "";
	unsigned int slot;

	spin_lock(&list_lock);
	for (slot = 0; slot < YONDER_SERVERS_MAX; slot++)
		if (servers[slot] && servers[slot] != server && servers[slot]->claimed_id == id)
			snprintf(why, sizeof(why), "it is the same server as %s; remove one",
				 servers[slot]->name);
	if (!why[0])
		server->claimed_id = id;
	spin_unlock(&list_lock);
	yonder_membership_edit();
	server->view.twin = why[0] ? id : 0;
	yonder_membership_unlock();
	if (!why[0])
		return 0;
	yonder_link_fail(yonder_conn_link(conn), why);
	return -EEXIST;
}

/* A server that was once up keeps its id while away, so that a twin cannot take its place. */
static void reset_claim(struct yonder_server *server)
{
	spin_lock(&list_lock);
	server->claimed_id = server->id;
	spin_unlock(&list_lock);
}

static int conn_notice(void *owner, struct yonder_conn *conn, struct yonder_message *msg)
{
	return pool_ops->notice(owner, conn, msg);
}

static void conn_changed(void *owner)
{
	struct yonder_server *server = owner;

	wake_up(&server->wq);
	yonder_event_signal();
}

static const struct yonder_conn_ops conn_ops = {
	.claim = conn_claim,
	.notice = conn_notice,
	.changed = conn_changed,
};

/* Keep the cause, and log it unless it is no news. */
static void note_failure(struct yonder_server *server, const char *why, bool was_up)
{
	bool news;

	spin_lock(&server->lock);
	news = !server->leaving && (was_up || strcmp(server->why, why) != 0);
	strscpy(server->why, why, sizeof(server->why));
	spin_unlock(&server->lock);
	if (news)
		pr_notice("%s %s: %s\n", was_up ? "lost" : "cannot reach", server->name, why);
}

/* Publish @conn, so that leaving can cut it short. */
static void set_conn(struct yonder_server *server, struct yonder_conn *conn)
{
	spin_lock(&server->lock);
	server->conn = conn;
	if (conn && server->leaving)
		yonder_link_fail(yonder_conn_link(conn), "it is being removed");
	spin_unlock(&server->lock);
}

static void note_atomics(struct yonder_server *server, struct yonder_conn *conn)
{
	bool lacks = !yonder_conn_link(conn)->can_atomic;

	if (lacks && !server->lacks_atomics)
		pr_warn("%s takes locks by atomics, which do not work through %s, so writes to indexes and regions' atomics fail there; start it with 'yonderd --locks auto' and at least one thread\n",
			server->name, yonder_conn_info(conn)->device);
	server->lacks_atomics = lacks;
}

static bool start_conn(struct yonder_server *server, struct yonder_conn *conn)
{
	const struct yonder_conn_info *info = yonder_conn_info(conn);
	char why[YONDER_WHY_SIZE];
	u64 old_id = server->id;
	int err;

	WRITE_ONCE(server->id, info->server_id);
	if (old_id && old_id != info->server_id && !(yonder_conn_news(conn) & YONDER_NEWS_HOLDS))
		pr_notice("%s has come back empty\n", server->name);

	err = pool_ops->up(server, conn);
	if (err) {
		snprintf(why, sizeof(why), "this host cannot take it into use (%pe)", ERR_PTR(err));
		yonder_link_fail(yonder_conn_link(conn), why);
		return false;
	}
	note_atomics(server, conn);
	change_phase(server, YONDER_PHASE_UP);
	pool_ops->ready(server);
	pr_info("connected to %s through %s\n", server->name, info->device);
	return true;
}

/* One connection, from start to end. Returns how long it was up, in jiffies. */
static unsigned long run_conn(struct yonder_server *server, struct yonder_conn *conn)
{
	unsigned long since = 0, lasted = 0;
	bool opened, was_up;

	set_conn(server, conn);
	change_phase(server, YONDER_PHASE_CONNECTING);
	opened = !yonder_conn_open(conn);
	was_up = opened && start_conn(server, conn);
	if (was_up) {
		since = jiffies;
		wait_event_idle(server->wq, yonder_conn_failed(conn));
		lasted = jiffies - since;
	}

	yonder_conn_close(conn);
	note_failure(server, yonder_conn_why(conn), was_up);
	change_phase(server, YONDER_PHASE_DRAINING);
	if (opened)
		pool_ops->down(server, conn);
	yonder_conn_sync(conn);
	reset_claim(server);
	set_conn(server, NULL);
	change_phase(server, YONDER_PHASE_WAITING);
	return lasted;
}

static int server_thread(void *data)
{
	struct yonder_server *server = data;
	struct yonder_test_history history = {};
	struct sockaddr_storage addr = {};
	const struct yonder_conn_params params = {
		.addr = &addr,
		.nr = server->slot,
		.history = &history,
		.traffic = server->traffic,
		.latency = server->latency,
		.ops = &conn_ops,
		.owner = server,
	};
	unsigned int noio = memalloc_noio_save();
	unsigned int backoff_ms = BACKOFF_MS_MIN;

	yonder_endpoint_sockaddr(&server->view.addr, &addr);
	while (!READ_ONCE(server->leaving)) {
		struct yonder_conn *conn = yonder_conn_create(&params);
		unsigned int pause_ms;

		if (!conn)
			note_failure(server, "this host is out of memory", false);
		else if (run_conn(server, conn) > msecs_to_jiffies(BACKOFF_MS_MAX))
			backoff_ms = BACKOFF_MS_MIN;
		yonder_conn_put(conn);

		/* Hosts that lost a server together should not all come back together. */
		pause_ms = backoff_ms - get_random_u32() % (backoff_ms / 2);
		wait_event_idle_timeout(server->wq, READ_ONCE(server->leaving),
					msecs_to_jiffies(pause_ms));
		backoff_ms = min(2 * backoff_ms, BACKOFF_MS_MAX);
	}
	memalloc_noio_restore(noio);
	wait_event_idle(server->wq, kthread_should_stop());
	return 0;
}

static void free_server(struct kref *ref)
{
	struct yonder_server *server = container_of(ref, struct yonder_server, ref);

	free_percpu(server->latency);
	free_percpu(server->traffic);
	kvfree(server);
}

struct yonder_server *yonder_server_get(struct yonder_server *server)
{
	kref_get(&server->ref);
	return server;
}

void yonder_server_put(struct yonder_server *server)
{
	if (server)
		kref_put(&server->ref, free_server);
}

static struct yonder_server *alloc_server(void)
{
	struct yonder_server *server = kvzalloc(sizeof(*server), GFP_KERNEL);

	if (!server)
		return NULL;
	kref_init(&server->ref);
	init_waitqueue_head(&server->wq);
	spin_lock_init(&server->lock);
	server->traffic = alloc_percpu(struct yonder_traffic);
	server->latency = alloc_percpu(struct yonder_latency);
	if (server->traffic && server->latency)
		return server;
	yonder_server_put(server);
	return NULL;
}

static void set_slot(unsigned int slot, struct yonder_server *server)
{
	spin_lock(&list_lock);
	servers[slot] = server;
	spin_unlock(&list_lock);
	yonder_membership_set_slot(slot, server ? &server->view : NULL);
}

struct yonder_server *yonder_server_next(unsigned int *slot)
{
	struct yonder_server *server = NULL;

	spin_lock(&list_lock);
	while (*slot < YONDER_SERVERS_MAX && !servers[*slot])
		++*slot;
	if (*slot < YONDER_SERVERS_MAX)
		server = yonder_server_get(servers[*slot]);
	spin_unlock(&list_lock);
	return server;
}

struct yonder_server *yonder_server_by_id(u64 id)
{
	struct yonder_server *server = NULL;
	unsigned int slot;

	for (slot = 0; id && (server = yonder_server_next(&slot)); slot++) {
		if (READ_ONCE(server->id) == id)
			break;
		yonder_server_put(server);
	}
	return server;
}

struct yonder_server *yonder_server_find(const char *address, char *why)
{
	struct yonder_wire_endpoint endpoint;
	const struct yonder_view_slot *slot;
	struct yonder_server *server;
	char name[YONDER_ADDR_SIZE];

	if (yonder_endpoint_parse(address, &endpoint, why))
		return ERR_PTR(-EINVAL);
	slot = yonder_view_slot_at(yonder_membership_lock(), &endpoint);
	server = slot ? yonder_server_get(yonder_slot_server(slot)) : NULL;
	yonder_membership_unlock();
	yonder_endpoint_name(&endpoint, name);
	return server ?: ERR_PTR(yonder_why(why, -ENOENT, "server %s is not listed", name));
}

static int find_slot(const char *name, char *why)
{
	int slot, found = -ENOSPC;

	for (slot = YONDER_SERVERS_MAX - 1; slot >= 0; slot--) {
		if (!servers[slot])
			found = slot;
		else if (!strcmp(servers[slot]->name, name))
			return yonder_why(why, -EEXIST, "server %s is already listed", name);
	}
	if (found < 0)
		return yonder_why(why, found, "cannot add %s: a pool has at most %d servers", name,
				  YONDER_SERVERS_MAX);
	return found;
}

/* Lists a server, and leaves its thread to be woken. Returns its slot. */
static int add_server(const char *address, enum yonder_server_origin origin, char *why)
{
	struct yonder_wire_endpoint endpoint;
	struct yonder_server *server;
	char name[YONDER_ADDR_SIZE];
	int slot, err = -ENOMEM;

	if (yonder_endpoint_parse(address, &endpoint, why))
		return -EINVAL;
	yonder_endpoint_name(&endpoint, name);
	slot = find_slot(name, why);
	if (slot < 0)
		return slot;
	server = alloc_server();
	if (!server)
		goto put_server;
	strscpy(server->name, name, sizeof(server->name));
	server->slot = slot;
	server->view.addr = endpoint;
	server->view.seed = origin == YONDER_ORIGIN_SEED;
	if (origin == YONDER_ORIGIN_OPERATOR)
		server->view.intent = YONDER_INTENT_ADD;
	server->thread = kthread_create(server_thread, server, "yonder/%d", slot);
	err = PTR_ERR_OR_ZERO(server->thread);
	if (err)
		goto put_server;
	err = pool_ops->added(server);
	if (err)
		goto stop_thread;

	set_slot(slot, server);
	move_epoch();
	return slot;

stop_thread:
	kthread_stop(server->thread);
put_server:
	yonder_server_put(server);
	return yonder_why(why, err, "cannot add %s (%pe)", name, ERR_PTR(err));
}

/* Stop connecting. Returns a reference to the connection that this has failed, if any. */
static struct yonder_conn *start_leaving(struct yonder_server *server, const char *why)
{
	struct yonder_conn *conn;

	spin_lock(&server->lock);
	WRITE_ONCE(server->leaving, true);
	conn = server->conn;
	if (conn)
		yonder_link_fail(yonder_conn_link(yonder_conn_get(conn)), why);
	spin_unlock(&server->lock);
	wake_up(&server->wq);
	return conn;
}

void yonder_servers_remove(struct yonder_server *server)
{
	yonder_conn_put(start_leaving(server, "it is being removed"));
	kthread_stop(server->thread);
	set_slot(server->slot, NULL);
	change_phase(server, YONDER_PHASE_REMOVED);
	pool_ops->removed(server);
	yonder_server_put(server);
}

int yonder_servers_add(const char *address, enum yonder_server_origin origin, char *why)
{
	int slot = add_server(address, origin, why);

	if (slot >= 0)
		wake_up_process(servers[slot]->thread);
	return min(slot, 0);
}

static bool is_up(const struct yonder_server *server)
{
	lockdep_assert_held(&server->lock);
	return server->phase == YONDER_PHASE_UP && !yonder_conn_failed(server->conn);
}

struct yonder_conn *yonder_server_conn(struct yonder_server *server)
{
	struct yonder_conn *conn;

	spin_lock(&server->lock);
	conn = is_up(server) ? yonder_conn_get(server->conn) : NULL;
	spin_unlock(&server->lock);
	return conn;
}

bool yonder_server_is_untried(struct yonder_server *server)
{
	bool untried;

	spin_lock(&server->lock);
	untried = !is_up(server) && !server->why[0];
	spin_unlock(&server->lock);
	return untried;
}

unsigned long yonder_servers_epoch(void)
{
	return atomic_long_read_acquire(&epoch);
}

void yonder_server_report(struct yonder_server *server, struct yonder_server_report *report)
{
	struct yonder_traffic *sum = &report->traffic;
	int cpu;

	memset(report, 0, sizeof(*report));
	spin_lock(&server->lock);
	report->up = is_up(server);
	if (report->up) {
		report->link = *yonder_conn_link(server->conn);
		report->info = *yonder_conn_info(server->conn);
	}
	report->reconnects = server->connects ? server->connects - 1 : 0;
	strscpy(report->why, server->why, sizeof(report->why));
	spin_unlock(&server->lock);

	for_each_possible_cpu(cpu) {
		const struct yonder_traffic *part = per_cpu_ptr(server->traffic, cpu);

		sum->chains += READ_ONCE(part->chains);
		sum->verbs += READ_ONCE(part->verbs);
		sum->bytes_read += READ_ONCE(part->bytes_read);
		sum->bytes_written += READ_ONCE(part->bytes_written);
		sum->calls += READ_ONCE(part->calls);
		sum->requests += READ_ONCE(part->requests);
	}
}

/* All at once, so that no server's draining waits for another's time-out. */
static void disconnect_all(const char *why)
{
	struct yonder_server *server;
	unsigned int slot;

	for (slot = 0; (server = yonder_server_next(&slot)); slot++) {
		yonder_conn_put(start_leaving(server, why));
		yonder_server_put(server);
	}
	for (slot = 0; (server = yonder_server_next(&slot)); slot++) {
		struct yonder_conn *conn = start_leaving(server, why);

		if (conn)
			yonder_conn_close(conn);
		yonder_conn_put(conn);
		yonder_server_put(server);
	}
	move_epoch();
}

/* Tell the servers while the network is still there, so that no host waits out a time-out. */
static int going_down(struct notifier_block *block, unsigned long action, void *data)
{
	/* The NIC is reset next, with whatever it has yet to send. */
	yonder_fabric_linger(yonder_deadline_ms(FAREWELL_MS));
	disconnect_all("this host is shutting down");
	return NOTIFY_DONE;
}

/* After the others: md, for one, still writes to its disks from its own. */
static struct notifier_block reboot_notifier = {
	.notifier_call = going_down,
	.priority = INT_MIN,
};

static void remove_all(void)
{
	unsigned int slot;

	disconnect_all("the module is being unloaded");
	for (slot = 0; slot < YONDER_SERVERS_MAX; slot++)
		if (servers[slot])
			yonder_servers_remove(servers[slot]);
}

static int add_seeds(void)
{
	char address[YONDER_ADDR_SIZE + 1], why[YONDER_WHY_SIZE];
	const char *item = initial_list;
	unsigned int nr;

	if (!*item)
		return 0;
	for (nr = 1;; nr++) {
		const char *end = strchrnul(item, ',');
		int slot;

		strscpy(address, item, min_t(size_t, end - item + 1, sizeof(address)));
		slot = add_server(address, YONDER_ORIGIN_SEED, why);
		if (slot < 0) {
			pr_err("servers=, item %u: %s\n", nr, why);
			/* insmod would take EEXIST to mean that the module is loaded. */
			return slot == -ENOMEM ? slot : -EINVAL;
		}
		if (!*end)
			return 0;
		item = end + 1;
	}
}

int yonder_servers_init(const struct yonder_server_ops *ops)
{
	unsigned int slot;
	int err;

	pool_ops = ops;
	err = add_seeds();
	if (!err)
		err = register_reboot_notifier(&reboot_notifier);
	if (err)
		remove_all();
	for (slot = 0; slot < YONDER_SERVERS_MAX && servers[slot]; slot++)
		wake_up_process(servers[slot]->thread);
	return err;
}

void yonder_servers_exit(void)
{
	unregister_reboot_notifier(&reboot_notifier);
	remove_all();
}
