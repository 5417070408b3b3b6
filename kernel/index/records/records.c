// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping the table true. All happens as a batch enters the gate and as it leaves:
 * in between no lease changes, and outside none of its writes is in flight. A parked
 * operation begins again, so each has had its effect in the stay in which it is done.
 *
 * A write hides its key on the way in. On the way out, what an operation has read or
 * written is stored only if it is sure to be the latest: no other batch's write of the
 * key has overlapped the stay, and none of its own comes later. Writes are noted by
 * stripes of hashes, so some keys are left out needlessly, until their next get.
 */
#include "index/engine/op.h"
#include "index/records/private.h"

/* The size of a table is considered after this many offers, and an eighth of its records. */
#define OFFERS_MIN	16

void yonder_records_reset(struct yonder_records *records)
{
	yonder_gate_assert_shut(records->tree->object);

	spin_lock(&records->lock);
	if (yonder_records_has_table(records)) {
		yonder_table_void(&records->table);
		/* Readers then need not even look at the clock. */
		WRITE_ONCE(records->table.view.header->valid_until, 0);
	}
	spin_unlock(&records->lock);
}

void yonder_records_set_leases(struct yonder_records *records, bool lost)
{
	const struct yonder_leases *leases = &records->tree->leases;

	yonder_gate_assert_shut(records->tree->object);

	records->caching = false;
	for (u32 i = 0; i < leases->nr; i++)
		records->caching |= leases->held[i].mode != YONDER_LEASE_SHARED;
	records->all_keys = records->caching && !leases->held->from.len && !leases->held->to.len;
	if (lost || !records->caching)
		yonder_records_reset(records);
}

static struct yonder_records_stripe *stripe_of(struct yonder_records *records,
					       const struct yonder_records_key *key)
{
	return &records->stripes[key->hash % YONDER_RECORDS_STRIPES];
}

static void note_ops(struct yonder_records *records, struct yonder_batch *batch)
{
	struct yonder_records_stay *stay = &batch->records;
	struct yonder_records_op *noted = stay->ops;

	for (u32 i = 0; i < batch->nr; i++) {
		const struct yonder_req *req = &batch->ops[i].req;

		if (batch->ops[i].done || req->status || req->buffered || yonder_req_scans(req))
			continue;
		if (yonder_op_loads(&batch->ops[i])) {
			stay->writes_any = true;
			continue;
		}
		noted->key = yonder_records_key(records->seed, req->key, req->key_len);
		noted->index = i;
		noted->writes = req->opcode != YONDER_OP_GET;
		noted++;
	}
	stay->nr = noted - stay->ops;
}

static void begin_writes(struct yonder_records *records, struct yonder_records_stay *stay)
{
	bool has_table;

	spin_lock(&records->lock);
	has_table = yonder_records_has_table(records);
	if (stay->writes_any) {
		records->any.in_flight++;
		if (has_table)
			yonder_table_void(&records->table);
	}
	for (struct yonder_records_op *op = stay->ops; op < stay->ops + stay->nr; op++) {
		if (!op->writes)
			continue;
		stripe_of(records, &op->key)->in_flight++;
		op->slot = has_table ? yonder_table_hide(&records->table, &op->key) :
				       YONDER_NO_SLOT;
	}
	spin_unlock(&records->lock);
}

void yonder_records_enter(struct yonder_batch *batch)
{
	struct yonder_records *records = batch->tree->records;
	struct yonder_records_stay *stay = &batch->records;

	yonder_gate_assert_entered(batch->tree->object);

	stay->noted = records && records->caching && !batch->applier;
	if (!stay->noted)
		return;
	/* Before any of its reads; pairs with end_writes(). */
	stay->began = smp_load_acquire(&records->clock);
	stay->nr = 0;
	stay->writes_any = false;

	/* With no table, nothing is spent on each key. */
	if (yonder_records_has_table(records))
		note_ops(records, batch);
	else
		stay->writes_any = batch->writes;
	if (batch->writes)
		begin_writes(records, stay);
}

/* Whether a write in @stripe has been in flight at any time during @stay. */
static bool overlapped(const struct yonder_records *records, const struct yonder_records_stay *stay,
		       const struct yonder_records_stripe *stripe)
{
	return stripe->in_flight || stripe->ended - stay->began - 1 < records->clock - stay->began;
}

/* What @op shows its key to hold now. Returns false if nothing, or too much. */
static __always_inline bool entry_of(const struct yonder_index_op *op,
				     struct yonder_table_entry *entry)
{
	const struct yonder_req *req = &op->req;

	if (!op->done)
		return false;
	entry->key = yonder_req_key(req);
	entry->value = req->value;
	if (req->status == -ENOENT || (!req->status && req->opcode == YONDER_OP_DELETE))
		entry->value_len = YONDER_RECORDS_ABSENT;
	else if (!req->status)
		entry->value_len = req->opcode == YONDER_OP_GET ? req->result_len : req->value_len;
	else
		return false;
	return entry->value_len <= YONDER_RECORDS_VALUE_MAX;
}

static bool may_cache(const struct yonder_records *records, struct yonder_key key)
{
	const struct yonder_held_lease *held;

	if (likely(records->all_keys))
		return true;
	held = yonder_leases_find(&records->tree->leases, (struct yonder_place){ key }, false);
	return held && held->mode != YONDER_LEASE_SHARED;
}

static void count_offer(struct yonder_records *records, const struct yonder_table_entry *entry)
{
	records->offers++;
	records->offered_room += yonder_table_entry_room(entry);
	records->new_offers++;
	records->offered = true;
}

/* Only gets bring new keys in. A write keeps its key's slot, if that had one. */
static void store(struct yonder_records *records, const struct yonder_index_op *op,
		  const struct yonder_records_op *noted)
{
	struct yonder_table_entry entry;
	u32 slot;

	if (!entry_of(op, &entry) || !may_cache(records, entry.key))
		return;
	entry.hashed = noted->key;
	slot = noted->writes ? noted->slot : yonder_table_find(&records->table, &entry.hashed);
	if (slot != YONDER_NO_SLOT) {
		yonder_table_update(&records->table, slot, &entry);
		return;
	}
	count_offer(records, &entry);
	yonder_table_admit(&records->table, &entry);
}

static void end_writes(struct yonder_records *records, const struct yonder_records_stay *stay)
{
	/* After the writes; pairs with yonder_records_enter(). */
	smp_store_release(&records->clock, records->clock + 1);
	if (stay->writes_any) {
		records->any.in_flight--;
		records->any.ended = records->clock;
	}
	for (const struct yonder_records_op *op = stay->ops; op < stay->ops + stay->nr; op++)
		stripe_of(records, &op->key)->in_flight -= op->writes;
}

/* Backwards, so that a write keeps out the batch's earlier operations on its key. */
static void store_all(struct yonder_records *records, struct yonder_batch *batch)
{
	const struct yonder_records_stay *stay = &batch->records;
	bool usable = yonder_records_has_table(records) &&
		      !overlapped(records, stay, &records->any);

	for (const struct yonder_records_op *op = stay->ops + stay->nr; op-- > stay->ops;) {
		struct yonder_records_stripe *stripe = stripe_of(records, &op->key);

		if (usable && (!op->writes || op->slot != YONDER_NO_SLOT) &&
		    !overlapped(records, stay, stripe))
			store(records, &batch->ops[op->index], op);
		if (op->writes)
			stripe->ended = records->clock;
	}
}

static void offer_all(struct yonder_records *records, struct yonder_batch *batch)
{
	struct yonder_table_entry entry;

	for (const struct yonder_index_op *op = batch->ops; op < batch->ops + batch->nr; op++)
		if (op->req.opcode == YONDER_OP_GET && entry_of(op, &entry))
			count_offer(records, &entry);
}

static bool is_crowded(const struct yonder_records *records)
{
	const struct yonder_record_table *table = &records->table;

	if (!yonder_records_has_table(records))
		return records->new_offers >= OFFERS_MIN;
	if (records->new_offers < OFFERS_MIN + table->used / 8)
		return false;
	return table->used > table->view.nr_sets * YONDER_RECORDS_LOAD ||
	       (records->offered_room &&
		table->top + YONDER_RECORDS_VALUE_MAX > table->view.heap_size / 8 * 7);
}

void yonder_records_leave(struct yonder_batch *batch)
{
	struct yonder_records *records = batch->tree->records;
	struct yonder_records_stay *stay = &batch->records;
	bool grow;

	yonder_gate_assert_entered(batch->tree->object);

	if (!stay->noted)
		return;
	/* Readers do not queue for the lock: a later miss will store the record. */
	if (batch->writes) {
		spin_lock(&records->lock);
		end_writes(records, stay);
	} else if (!spin_trylock(&records->lock)) {
		return;
	}

	store_all(records, batch);
	if (yonder_records_has_table(records))
		yonder_records_renew(records, batch->home);
	else if (batch->counters[YONDER_STAT_GETS])
		offer_all(records, batch);
	grow = !records->crowded && is_crowded(records);
	records->crowded |= grow;
	spin_unlock(&records->lock);

	if (grow)
		mod_delayed_work(system_dfl_wq, &records->budget->work, 0);
}
