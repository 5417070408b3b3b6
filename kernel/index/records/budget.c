// SPDX-License-Identifier: GPL-2.0-only
/*
 * How large each table is. Tables grow as gets fill them, at the cost of the cache
 * behind them, which always keeps its inner nodes and a share of the rest. Where the
 * room does not do for all, idle tables go, and busy ones have equal claims.
 */
#include <linux/jiffies.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/compat.h"
#include "index/records/private.h"
#include "index/tree/private.h"

#define TICK		(HZ / 2)
#define IDLE_TICKS	4	/* until a table gives way to another */
#define UNUSED_TICKS	120	/* until it goes in any case */

/* What a set takes, with its heat. */
#define SET_COST	(sizeof(struct yonder_records_set) + YONDER_RECORDS_WAYS)

/* A resize moves every record, so none is made for less than this part of a table. */
#define STEP_MIN	16

static size_t bytes_of(struct yonder_records *records)
{
	return yonder_records_size_bytes(yonder_records_size(records));
}

/* For all tables together. */
static size_t room(const struct yonder_records_budget *budget)
{
	size_t inner = yonder_cache_inner_bytes(budget->host->cache);

	if (!(READ_ONCE(budget->host->features) & YONDER_USE_LEAF_CACHE))
		return 0;
	return (budget->limit - min(inner + inner / 8, budget->limit)) / 8 * 7;
}

/* Scale @sets and @heap down, if need be, to a table of at most @most bytes. */
static struct yonder_records_size size_within(u64 sets, u64 heap, size_t most)
{
	u64 total = sets * SET_COST + heap;
	struct yonder_records_size size;

	most = min_t(size_t, most, YONDER_AREA_MAX);
	if (total > most) {
		sets = mul_u64_u64_div_u64(sets, most, total);
		heap = mul_u64_u64_div_u64(heap, most, total);
	}
	size.sets = PAGE_ALIGN(sets * sizeof(struct yonder_records_set) + 1);
	size.heap = PAGE_ALIGN(heap);

	/* Take off what rounding has added. */
	while (size.sets && yonder_records_size_bytes(size) > most) {
		if (size.heap >= size.sets)
			size.heap -= PAGE_SIZE;
		else
			size.sets -= PAGE_SIZE;
	}
	return size.sets ? size : (struct yonder_records_size){};
}

static struct yonder_records_size size_min(struct yonder_records_size a,
					   struct yonder_records_size b)
{
	return (struct yonder_records_size){ min(a.sets, b.sets), min(a.heap, b.heap) };
}

/* The cache gets the memory at the next balance(). */
static void shrink_to(struct yonder_records *records, struct yonder_records_size size)
{
	struct yonder_records_budget *budget = records->budget;
	size_t others = budget->bytes - bytes_of(records);

	if (yonder_records_resize(records, size_min(size, yonder_records_size(records))))
		yonder_records_resize(records, (struct yonder_records_size){});
	WRITE_ONCE(budget->bytes, others + bytes_of(records));
}

static void shrink(struct yonder_records *records, size_t most)
{
	struct yonder_records_size size = yonder_records_size(records);

	if (bytes_of(records) > most)
		shrink_to(records, size_within(yonder_records_nr_sets(size.sets), size.heap, most));
}

static void shrink_all(struct yonder_records_budget *budget, size_t most)
{
	struct yonder_records *records;
	size_t total;

	list_for_each_entry(records, &budget->members, node)
		if (budget->bytes > most && records->idle_ticks >= IDLE_TICKS)
			shrink(records, 0);

	total = budget->bytes;
	list_for_each_entry(records, &budget->members, node)
		if (total > most)
			shrink(records, mul_u64_u64_div_u64(bytes_of(records), most, total));
}

static int balance(struct yonder_records_budget *budget, size_t tables)
{
	return yonder_cache_resize(budget->host->cache, budget->limit - tables);
}

/* Have other tables give way until @records could take @want bytes. Returns what it may take. */
static size_t make_room(struct yonder_records *records, size_t want)
{
	struct yonder_records_budget *budget = records->budget;
	size_t all = room(budget), own = bytes_of(records);
	struct yonder_records *other;
	u32 busy = 1;

	list_for_each_entry(other, &budget->members, node) {
		if (other == records || !bytes_of(other))
			continue;
		if (other->idle_ticks < IDLE_TICKS)
			busy++;
		else if (budget->bytes - own + want > all)
			shrink(other, 0);
	}

	want = min(want, all / busy);
	list_for_each_entry(other, &budget->members, node)
		if (other != records && budget->bytes - own + want > all && own < want &&
		    bytes_of(other) > all / busy + all / busy / STEP_MIN)
			shrink(other, all / busy);
	return all - min(budget->bytes - own, all);
}

/* The size for more records like those that gets have been offering. */
static struct yonder_records_size plan(struct yonder_records *records)
{
	struct yonder_records_size now = yonder_records_size(records), size;
	bool small = bytes_of(records) < max_t(size_t, records->budget->limit / 32, SZ_1M);
	size_t most;
	u64 nr, heap;

	spin_lock(&records->lock);
	nr = (now.sets ? records->table.used : 0) + records->new_offers / 8 + 1;
	nr = small ? 4 * nr : nr + nr / 2;
	heap = mul_u64_u64_div_u64(nr, records->offered_room, records->offers + 1);
	records->offers /= 2;
	records->offered_room /= 2;
	records->new_offers = 0;
	spin_unlock(&records->lock);

	nr = div_u64(nr, YONDER_RECORDS_LOAD);
	size = size_within(nr, heap + heap / 8, YONDER_AREA_MAX);
	size.sets = max(size.sets, now.sets);
	size.heap = max(size.heap, now.heap);
	most = make_room(records, yonder_records_size_bytes(size));
	if (yonder_records_size_bytes(size) <= most)
		return size;

	/* One part may now have to give way to the other. */
	return size_within(nr << 10, heap << 10, most);
}

static void grow(struct yonder_records *records)
{
	struct yonder_records_size size = plan(records), now = yonder_records_size(records);
	struct yonder_records_budget *budget = records->budget;
	size_t gain, others;

	gain = yonder_records_size_bytes(size) - yonder_records_size_bytes(size_min(size, now));
	if (gain <= bytes_of(records) / STEP_MIN && (now.heap || !size.heap))
		return;

	shrink_to(records, size);
	others = budget->bytes - bytes_of(records);
	if (!balance(budget, others + yonder_records_size_bytes(size)))
		yonder_records_resize(records, size);
	WRITE_ONCE(budget->bytes, others + bytes_of(records));
	records->idle_ticks = 0;
}

/* Readers that only hit must not look idle to the home, nor find the term over. */
static void tick(struct yonder_records *records)
{
	struct yonder_object *object = records->tree->object;
	struct yonder_link *home = yonder_object_try_enter(object);

	spin_lock(&records->lock);
	if (home && records->table.used)
		yonder_records_renew(records, home);
	yonder_records_collect_hits(records);
	if (records->hits != records->hits_seen)
		yonder_object_touch(object, false);
	if (records->hits != records->hits_seen || records->offered)
		records->idle_ticks = 0;
	else
		records->idle_ticks++;
	records->hits_seen = records->hits;
	records->offered = false;
	spin_unlock(&records->lock);

	if (home)
		yonder_object_leave(object);
	if (records->idle_ticks >= UNUSED_TICKS)
		shrink(records, 0);
}

static void give_back(struct yonder_records_budget *budget)
{
	size_t debt = atomic_long_read(&budget->debt), most = room(budget);

	if (debt >= budget->bytes / STEP_MIN) {
		atomic_long_sub(debt, &budget->debt);
		shrink_all(budget, budget->bytes - min(debt, budget->bytes));
	}
	if (budget->bytes > most + most / STEP_MIN)
		shrink_all(budget, most);
}

static void budget_work(struct work_struct *work)
{
	struct yonder_records_budget *budget = container_of(work, typeof(*budget), work.work);
	bool due = time_after_eq(jiffies, budget->next_tick), refused = false;
	unsigned int noio = memalloc_noio_save();
	struct yonder_records *records;
	size_t before;

	if (due)
		budget->next_tick = jiffies + TICK;

	mutex_lock(&budget->lock);
	before = budget->bytes;
	list_for_each_entry(records, &budget->members, node)
		if (due && yonder_records_has_table(records))
			tick(records);
	give_back(budget);

	/* One that gets no table at all stays crowded, and so asks no more, until the next tick. */
	list_for_each_entry(records, &budget->members, node) {
		if (!READ_ONCE(records->crowded))
			continue;
		if (READ_ONCE(records->new_offers) || yonder_records_has_table(records))
			grow(records);
		spin_lock(&records->lock);
		records->crowded = !yonder_records_has_table(records) && !due;
		refused |= records->crowded;
		spin_unlock(&records->lock);
	}

	if (before || budget->bytes || refused) {
		balance(budget, budget->bytes);
		queue_delayed_work(system_dfl_wq, &budget->work,
				   clamp_t(long, budget->next_tick - jiffies, 1, TICK));
	}
	mutex_unlock(&budget->lock);
	memalloc_noio_restore(noio);
}

struct yonder_records *yonder_records_create(struct yonder_tree *tree)
{
	struct yonder_records *records = kvzalloc(sizeof(*records), GFP_KERNEL_ACCOUNT);

	if (!records)
		return NULL;
	records->tree = tree;
	records->budget = tree->host->records;
	records->seed = get_random_u64();
	spin_lock_init(&records->lock);

	mutex_lock(&records->budget->lock);
	list_add_tail(&records->node, &records->budget->members);
	mutex_unlock(&records->budget->lock);
	return records;
}

void yonder_records_destroy(struct yonder_records *records)
{
	struct yonder_records_budget *budget = records->budget;

	mutex_lock(&budget->lock);
	if (yonder_records_has_table(records)) {
		shrink(records, 0);
		balance(budget, budget->bytes);
	}
	list_del(&records->node);
	mutex_unlock(&budget->lock);
	kvfree(records);
}

int yonder_records_budget_set(struct yonder_records_budget *budget, size_t limit)
{
	unsigned int noio = memalloc_noio_save();
	size_t old;
	int err;

	mutex_lock(&budget->lock);
	old = budget->limit;
	budget->limit = limit;
	shrink_all(budget, room(budget));
	err = balance(budget, budget->bytes);
	if (err)
		budget->limit = old;
	mutex_unlock(&budget->lock);
	memalloc_noio_restore(noio);
	return err;
}

size_t yonder_records_budget_used(struct yonder_records_budget *budget)
{
	return READ_ONCE(budget->bytes) + yonder_cache_bytes(budget->host->cache);
}

size_t yonder_records_budget_shrink(struct yonder_records_budget *budget, size_t bytes, bool wait)
{
	size_t tables = READ_ONCE(budget->bytes), share = 0, freed;

	if (tables)
		share = mul_u64_u64_div_u64(bytes, tables,
					    tables + yonder_cache_bytes(budget->host->cache));
	rcu_read_lock();
	freed = yonder_cache_shrink(budget->host->cache, bytes - share);
	rcu_read_unlock();

	share = min(bytes - min(freed, bytes), tables);
	if (share && atomic_long_add_return(share, &budget->debt) >= tables / STEP_MIN) {
		mod_delayed_work(system_dfl_wq, &budget->work, 0);
		if (wait)
			flush_work(&budget->work.work);
	}
	return freed + share;
}

struct yonder_records_budget *yonder_records_budget_create(struct yonder_host *host, size_t limit)
{
	struct yonder_records_budget *budget = kzalloc(sizeof(*budget), GFP_KERNEL);

	if (!budget)
		return NULL;
	budget->host = host;
	budget->limit = limit;
	budget->next_tick = jiffies;
	INIT_DELAYED_WORK(&budget->work, budget_work);
	mutex_init(&budget->lock);
	INIT_LIST_HEAD(&budget->members);
	return budget;
}

void yonder_records_budget_destroy(struct yonder_records_budget *budget)
{
	if (!budget)
		return;
	cancel_delayed_work_sync(&budget->work);
	mutex_destroy(&budget->lock);
	kfree(budget);
}
