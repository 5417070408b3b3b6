// SPDX-License-Identifier: GPL-2.0-only

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/mm.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/deadline.h"
#include "cluster/peer.h"
#include "region/dax/mapping.h"
#include "region/dax/store.h"

struct reconnect {
	struct work_struct work;
	struct yonder_conn *conn;
};

static DEFINE_SPINLOCK(table_lock);
static struct yonder_dax_store *table[YONDER_SERVERS_MAX];
static bool ever_attached;
struct workqueue_struct *yonder_dax_wq;

static void store_free(struct kref *ref)
{
	struct yonder_dax_store *store = container_of(ref, struct yonder_dax_store, ref);

	yonder_conn_put(store->proved);
	yonder_dax_memory_close(&store->memory);
	yonder_server_put(store->server);
	mutex_destroy(&store->lock);
	kfree(store);
}

void yonder_dax_store_put(struct yonder_dax_store *store)
{
	if (!IS_ERR_OR_NULL(store))
		kref_put(&store->ref, store_free);
}

static struct yonder_dax_store *find(u64 server_id)
{
	struct yonder_dax_store *store = NULL;
	unsigned int slot;

	spin_lock(&table_lock);
	for (slot = 0; slot < YONDER_SERVERS_MAX && !store; slot++) {
		if (table[slot] && READ_ONCE(table[slot]->server->id) == server_id) {
			store = table[slot];
			kref_get(&store->ref);
		}
	}
	spin_unlock(&table_lock);
	return store;
}

bool yonder_dax_store_attached(u64 server_id)
{
	struct yonder_dax_store *store = find(server_id);
	bool attached = store;

	yonder_dax_store_put(store);
	return attached;
}

/* With @only, no other store is taken out. Returns whether one was. */
static bool table_remove(struct yonder_server *server, struct yonder_dax_store *only)
{
	struct yonder_dax_store *store = NULL;
	bool listed;

	spin_lock(&table_lock);
	listed = table[server->slot] && table[server->slot]->server == server &&
		 (!only || table[server->slot] == only);
	if (listed)
		swap(store, table[server->slot]);
	spin_unlock(&table_lock);
	yonder_dax_store_put(store);
	return listed;
}

/* Only memory that shows the server's fresh bytes is written to. */
static int answer_probe(struct yonder_dax_memory *memory, struct yonder_wire_probe *probe)
{
	u64 offset = le64_to_cpu(probe->offset);
	struct yonder_dax_pages pages;
	void *spot;
	int err;

	if (!IS_ALIGNED(offset, sizeof(probe->nonce)) ||
	    !memchr_inv(probe->nonce, 0, sizeof(probe->nonce)))
		return -EPROTO;
	err = yonder_dax_pin(&pages, memory, offset & PAGE_MASK, PAGE_SIZE);
	if (err)
		return err == -ERANGE ? -EXDEV : err;

	spot = yonder_dax_address(&pages, offset_in_page(offset));
	if (memcmp(spot, probe->nonce, sizeof(probe->nonce)) != 0) {
		err = -EXDEV;
	} else {
		get_random_bytes(probe->nonce, sizeof(probe->nonce));
		memcpy(spot, probe->nonce, sizeof(probe->nonce));
	}
	yonder_dax_unpin(&pages, !err);
	return err;
}

/* Each side has to see the other's store. -EXDEV if one does not. */
static int prove(struct yonder_dax_store *store, struct yonder_conn *conn, u64 deadline, char *why)
{
	struct yonder_peer peer = { .server = store->server, .conn = conn };
	struct yonder_rpc ask = { .op = YONDER_REQ_PROBE, .deadline = deadline };
	struct yonder_wire_probe probe;
	struct yonder_rpc tell = YONDER_RPC(YONDER_REQ_ATTACH, &probe, deadline);
	int err;

	/* A store that is being attached is in no table yet. */
	lockdep_assert(lockdep_is_held(&store->lock) || !store->proved);

	if (store->proved == conn)
		return 0;
	yonder_rpc_expect(&ask, &probe, sizeof(probe));
	err = yonder_ask(&peer, &ask, why);
	if (err)
		return err;
	err = answer_probe(&store->memory, &probe);
	if (err == -EXDEV)
		return yonder_why(why, err,
				  "that is not the store of %s: what the server writes does not show in it",
				  store->server->name);
	if (!err)
		err = yonder_ask(&peer, &tell, why);
	if (err)
		return err;
	yonder_conn_put(store->proved);
	store->proved = yonder_conn_get(conn);
	return 0;
}

struct yonder_dax_store *yonder_dax_store_get(struct yonder_conn *conn, u64 deadline)
{
	struct yonder_dax_store *store = find(yonder_conn_info(conn)->server_id);
	char why[YONDER_WHY_SIZE] = "";
	int err;

	if (!store)
		return ERR_PTR(-ENODEV);
	err = mutex_lock_killable(&store->lock);
	if (!err) {
		err = prove(store, conn, deadline, why);
		mutex_unlock(&store->lock);
	}
	if (!err)
		return store;

	if (err == -EXDEV || err == -EOPNOTSUPP) {
		if (table_remove(store->server, store))
			pr_warn("detached the store of %s: %s\n", store->server->name, why);
		err = -ENODEV;
	}
	yonder_dax_store_put(store);
	return ERR_PTR(err);
}

static int refuse_second(struct yonder_server *server, char *why)
{
	return yonder_why(why, -EEXIST, "the store of %s is attached already", server->name);
}

/* A server that is being removed has no live connection, so it gets no store. */
static int table_add(struct yonder_dax_store *store, char *why)
{
	struct yonder_server *server = store->server;
	int err = 0;

	spin_lock(&table_lock);
	if (yonder_conn_failed(store->proved))
		err = yonder_why(why, -EHOSTDOWN, "the connection to server %s broke",
				 server->name);
	else if (table[server->slot])
		err = refuse_second(server, why);
	else
		table[server->slot] = store;
	spin_unlock(&table_lock);
	return err;
}

int yonder_dax_store_attach(struct yonder_server *server, struct file *file, char *why)
{
	struct yonder_peer peer = { .server = server };
	struct yonder_dax_store *store;
	int err;

	/* A second proof would spoil one that is under way. */
	if (yonder_dax_store_attached(READ_ONCE(server->id)))
		return refuse_second(server, why);
	store = kzalloc(sizeof(*store), GFP_KERNEL);
	if (!store)
		return -ENOMEM;
	kref_init(&store->ref);
	mutex_init(&store->lock);
	store->server = yonder_server_get(server);
	err = yonder_dax_memory_open(&store->memory, file, why);
	if (!err) {
		WRITE_ONCE(ever_attached, true);
		peer.conn = yonder_server_conn(server);
		err = peer.conn ? prove(store, peer.conn, yonder_io_deadline(), why) :
				  yonder_peer_down(&peer, why);
		yonder_conn_put(peer.conn);
	}
	if (!err)
		err = table_add(store, why);
	if (err)
		yonder_dax_store_put(store);
	return err;
}

int yonder_dax_store_detach(struct yonder_server *server, char *why)
{
	if (!table_remove(server, NULL))
		return yonder_why(why, -ENXIO, "the store of %s is not attached", server->name);
	yonder_dax_unmap_all(true);
	return 0;
}

int yonder_dax_store_release(struct yonder_server *server, const char *host, char *why)
{
	struct yonder_peer peer = { .server = server, .conn = yonder_server_conn(server) };
	struct yonder_wire_host gone = {};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_WRITE_OFF, &gone, yonder_io_deadline());
	int err;

	strscpy(gone.host, host, sizeof(gone.host));
	err = yonder_ask(&peer, &rpc, why);
	yonder_conn_put(peer.conn);
	return err;
}

/* The dax mappings of earlier connections were closed before this one was made. */
static void reconnect_work(struct work_struct *work)
{
	struct reconnect *reconnect = container_of(work, struct reconnect, work);
	struct yonder_rpc rpc = { .op = YONDER_REQ_UNMAP_OLD, .deadline = U64_MAX };
	unsigned int noio = memalloc_noio_save();

	yonder_dax_unmap_all(false);
	yonder_request(reconnect->conn, &rpc);

	/* Do not wait for a use to let go of what is no longer the server's. */
	yonder_dax_store_put(yonder_dax_store_get(reconnect->conn, yonder_io_deadline()));
	memalloc_noio_restore(noio);
	yonder_conn_put(reconnect->conn);
	kfree(reconnect);
}

int yonder_dax_stores_up(struct yonder_server *server, struct yonder_conn *conn)
{
	struct reconnect *reconnect;

	if (!READ_ONCE(ever_attached))
		return 0;
	reconnect = kmalloc(sizeof(*reconnect), GFP_KERNEL);
	if (!reconnect)
		return -ENOMEM;
	reconnect->conn = yonder_conn_get(conn);
	INIT_WORK(&reconnect->work, reconnect_work);
	queue_work(yonder_dax_wq, &reconnect->work);
	return 0;
}

void yonder_dax_stores_removed(struct yonder_server *server)
{
	table_remove(server, NULL);
}

int yonder_dax_stores_init(void)
{
	/* A disk that is swap may be waiting for a mapping to be unmapped. */
	yonder_dax_wq = alloc_workqueue("yonder_dax", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	return yonder_dax_wq ? 0 : -ENOMEM;
}

void yonder_dax_stores_exit(void)
{
	destroy_workqueue(yonder_dax_wq);
}
