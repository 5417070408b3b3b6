// SPDX-License-Identifier: GPL-2.0-only
/* A batch is one transaction, and read transactions are reused. */
#include <errno.h>
#include <lmdb.h>
#include <stdlib.h>

#include "peers.h"

static struct MDB_env *env;
static MDB_dbi dbi;

static const char *explain(int err)
{
	return err ? mdb_strerror(err) : NULL;
}

static const char *lmdb_connect(void **connection)
{
	int err = mdb_txn_begin(env, NULL, MDB_RDONLY, (MDB_txn **)connection);

	if (!err)
		err = mdb_dbi_open(*connection, NULL, 0, &dbi);
	if (!err)
		mdb_txn_reset(*connection);
	return explain(err);
}

static bool add_record(struct yonder_op *op, MDB_val key, MDB_val value)
{
	struct yonder_item item = { key.mv_data, value.mv_data, key.mv_size, value.mv_size };

	return peer_scanned(op, &item);
}

static int scan(MDB_txn *txn, struct yonder_op *op)
{
	MDB_val key = { op->key_len, pointer(op->key) }, value;
	MDB_cursor *cursor;
	int err = mdb_cursor_open(txn, dbi, &cursor);

	if (err)
		return err;
	err = mdb_cursor_get(cursor, &key, &value, MDB_SET_RANGE);
	if (!err && op->flags & YONDER_OP_AFTER)
		err = mdb_cursor_get(cursor, &key, &value, MDB_NEXT);
	while (!err && add_record(op, key, value))
		err = mdb_cursor_get(cursor, &key, &value, MDB_NEXT);
	mdb_cursor_close(cursor);
	return err;
}

static int apply(MDB_txn *txn, struct yonder_op *op)
{
	MDB_val key = { op->key_len, pointer(op->key) };
	MDB_val value = { op->value_len, pointer(op->value) };
	int err;

	if (op->opcode == YONDER_OP_PUT)
		return mdb_put(txn, dbi, &key, &value, 0);
	if (op->opcode == YONDER_OP_SCAN) {
		err = scan(txn, op);
	} else if (op->opcode == YONDER_OP_DELETE) {
		err = mdb_del(txn, dbi, &key, NULL);
		op->status = err ? -ENOENT : 0;
	} else {
		err = mdb_get(txn, dbi, &key, &value);
		peer_found(op, err ? NULL : value.mv_data, value.mv_size);
	}
	return err == MDB_NOTFOUND ? 0 : err;
}

static const char *lmdb_submit(void *connection, struct yonder_op *ops, size_t nr)
{
	MDB_txn *txn = connection;
	bool writes = false;
	int err;

	for (size_t i = 0; i < nr; i++)
		writes |= ops[i].opcode == YONDER_OP_PUT || ops[i].opcode == YONDER_OP_DELETE;
	err = writes ? mdb_txn_begin(env, NULL, 0, &txn) : mdb_txn_renew(txn);
	if (err)
		return explain(err);

	for (size_t i = 0; i < nr && !err; i++)
		err = apply(txn, &ops[i]);
	if (!writes)
		mdb_txn_reset(txn);
	else if (err)
		mdb_txn_abort(txn);
	else
		err = mdb_txn_commit(txn);
	return explain(err);
}

static void lmdb_disconnect(void *connection)
{
	mdb_txn_abort(connection);
}

int lmdb_main(const struct args *args)
{
	static const struct ycsb_store store = { lmdb_connect, lmdb_submit, NULL, lmdb_disconnect };
	const unsigned int flags = MDB_NOSUBDIR | MDB_NOSYNC | MDB_WRITEMAP | MDB_NOTLS;
	struct plan plan;
	size_t record_size, map_mib;
	int err;

	plan_parse(args, &plan);
	record_size = plan.workload.key_size + plan.workload.value_size + 16;
	map_mib = (plan.workload.records * record_size >> 18) + 1024;
	err = mdb_env_create(&env);
	if (!err)
		err = mdb_env_set_mapsize(env, map_mib << 20);
	if (!err)
		err = mdb_env_set_maxreaders(env, plan.workload.threads + 1);
	if (!err)
		err = mdb_env_open(env, args->operand[0], flags, 0600);
	if (err)
		die(EXIT_TROUBLE, "cannot open %s: %s", args->operand[0], explain(err));
	peer_run(args, &plan, &store);
	mdb_env_close(env);
	return EXIT_DONE;
}
