// SPDX-License-Identifier: GPL-2.0-only
/* A region's life on this host: its handles, its mode at the home, its size. */

#include <linux/fs.h>
#include <linux/slab.h>

#include "alloc/stripe_set.h"
#include "object/home.h"
#include "object/segment.h"
#include "region/cache.h"

struct workqueue_struct *yonder_region_wq;
static const struct yonder_region_watcher *watcher;

u64 yonder_region_size(const struct yonder_region *region)
{
	return atomic64_read(&region->size);
}

u64 yonder_region_counter(const struct yonder_region *region, unsigned int counter)
{
	u64 sum = 0;
	int cpu;

	if (counter == YONDER_REGION_STAT_SIZE)
		return yonder_region_size(region);
	if (counter == YONDER_REGION_STAT_PAGES_CACHED)
		return READ_ONCE(region->inode->i_mapping->nrpages);
	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(region->stats, cpu)->count[counter]);
	return sum;
}

bool yonder_region_held(struct yonder_region *region)
{
	if (!yonder_object_try_enter(region->object))
		return false;
	yonder_object_leave(region->object);
	return true;
}

int yonder_region_wait_held(struct yonder_region *region, u64 deadline)
{
	struct yonder_link *home;
	int err = yonder_object_enter(region->object, deadline, &home);

	if (!err)
		yonder_object_leave(region->object);
	return err;
}

static void set_layout(struct yonder_region *region, struct yonder_region_layout *layout)
{
	u64 size = layout ? layout->size : 0;

	lockdep_assert_held(&region->lock);

	yonder_object_shut_gate(region->object);
	swap(region->layout, layout);
	if (!size)
		yonder_segments_clear(region->object);
	yonder_object_open_gate(region->object);
	kvfree(layout);
	atomic64_set(&region->size, size);
	i_size_write(region->inode, size);
}

/* Give dax to the segments that @layout adds, before it becomes the region's. */
static void add_dax(struct yonder_region *region, const struct yonder_region_layout *layout)
{
	const struct yonder_region_layout *old = region->layout;
	u32 i;

	/* Areas mapped so far may have no room for pages that are not the cache's. */
	if (old && !yonder_dax_in_use(&region->dax))
		return;
	for (i = 0; i < layout->nr; i++)
		if (!old || le64_to_cpu(layout->segments[i].start) >= old->capacity)
			yonder_dax_add_segment(&region->dax, &layout->segments[i],
					       region->inode->i_mapping);
}

static int learn_size(struct yonder_region *region, u64 deadline, char *why)
{
	struct yonder_region_layout *layout =
		yonder_region_layout_fetch(&region->object->desc, deadline, why);
	struct yonder_region_handle *handle;
	int err;

	lockdep_assert_held(&region->lock);

	if (IS_ERR(layout))
		return PTR_ERR(layout);
	if (layout->size <= yonder_region_size(region)) {
		kvfree(layout);
		return 0;
	}
	add_dax(region, layout);
	set_layout(region, layout);
	err = yonder_region_reach(region, false, deadline);
	list_for_each_entry(handle, &region->handles, node)
		if (handle->grown)
			handle->grown(handle, layout->size);
	if (err != -ENOSPC)
		return 0;
	return yonder_why(why, err,
			  "a server has no room to move '%s' away from a silent host that has it mapped; see 'yonder server release'",
			  region->object->desc.info.name);
}

/* If the home is out of reach, the next open there brings this round again. */
static void learn_work(struct work_struct *work)
{
	struct yonder_region *region = container_of(work, struct yonder_region, learn_work);

	mutex_lock(&region->lock);
	if (!list_empty(&region->handles))
		learn_size(region, yonder_io_deadline(), NULL);
	mutex_unlock(&region->lock);
}

void yonder_region_update(u64 id)
{
	struct yonder_object *object = yonder_object_join(id);
	struct yonder_region *region;

	if (!object)
		return;
	region = object->private_data;
	learn_work(&region->learn_work);
	yonder_object_close(object);
}

void yonder_region_forget(struct yonder_region *region)
{
	mutex_lock(&region->lock);
	set_layout(region, NULL);
	mutex_unlock(&region->lock);
}

static void unmap_work(struct work_struct *work)
{
	yonder_cache_unmap(container_of(work, struct yonder_region, unmap_work));
}

/* Unmapping can wait for memory, and so for the very reconnect that this precedes. */
static void region_reset(void *data)
{
	struct yonder_region *region = data;

	WRITE_ONCE(region->disconnects, region->disconnects + 1);
	queue_work(yonder_region_wq, &region->unmap_work);
}

static void region_resized(void *data)
{
	struct yonder_region *region = data;

	queue_work(yonder_region_wq, &region->learn_work);
}

static void region_segment_gone(void *data, u32 nr)
{
	yonder_dax_close(&((struct yonder_region *)data)->dax, nr);
}

static void region_before_ack(void *data, u32 op)
{
	yonder_dax_unmap_closed(&((struct yonder_region *)data)->dax);
}

static void region_release(void *data)
{
	struct yonder_region *region = data;

	free_percpu(region->stats);
	kfree(region);
}

static void *region_attach(struct yonder_object *object)
{
	const struct yonder_descriptor *desc = &object->desc;
	struct yonder_region *region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	int err = -ENOMEM;

	if (!region)
		return ERR_PTR(err);
	region->object = object;
	yonder_dax_init(&region->dax, object);
	region->shared = desc->open_mode == YONDER_LEASE_SHARED;
	mutex_init(&region->lock);
	INIT_LIST_HEAD(&region->handles);
	INIT_WORK(&region->learn_work, learn_work);
	INIT_WORK(&region->unmap_work, unmap_work);
	yonder_stalled_init(region);
	region->stats = alloc_percpu_gfp(struct yonder_region_stats, GFP_KERNEL_ACCOUNT);
	if (!region->stats)
		goto release;
	err = yonder_cache_attach(region);
	if (err)
		goto release;
	region->stats_dir = watcher->added(region, desc->info.name, &region->stats->latency);
	err = PTR_ERR_OR_ZERO(region->stats_dir);
	if (err)
		goto detach_cache;
	return region;

detach_cache:
	yonder_cache_detach(region);
release:
	region_release(region);
	return ERR_PTR(err);
}

static void region_detach(void *data)
{
	struct yonder_region *region = data;

	yonder_dax_destroy(&region->dax);
	watcher->removed(region->stats_dir);
	cancel_work_sync(&region->learn_work);
	cancel_work_sync(&region->unmap_work);
	yonder_event_work_cancel(&region->stall_work);
	yonder_cache_detach(region);
	kvfree(region->layout);
	mutex_destroy(&region->lock);
}

static const struct yonder_object_ops region_ops = {
	.attach = region_attach,
	.detach = region_detach,
	.release = region_release,
	.reset = region_reset,
	.segment_gone = region_segment_gone,
	.resized = region_resized,
	.before_ack = region_before_ack,
};

static bool handle_writes(const struct yonder_region_handle *handle)
{
	return handle->flags & YONDER_OPEN_WRITE;
}

static u32 handle_mode(const struct yonder_region_handle *handle)
{
	if (handle->flags & YONDER_OPEN_SHARED)
		return YONDER_LEASE_SHARED;
	return handle_writes(handle) ? YONDER_LEASE_EXCLUSIVE : YONDER_LEASE_READ;
}

/* The home keeps hosts apart; this does the same for the handles of one. */
static int check_other_handles(struct yonder_region *region,
			       const struct yonder_region_handle *handle, char *why)
{
	const struct yonder_descriptor *desc = &region->object->desc;
	bool writing = region->nr_writers || handle_writes(handle);
	struct yonder_region_handle *first;
	const char *cause = NULL;

	lockdep_assert_held(&region->lock);

	first = list_first_entry_or_null(&region->handles, struct yonder_region_handle, node);
	if (first && first->alone)
		cause = "being resized";
	else if (first && handle->alone)
		cause = "in use";
	else if (region->shared != (handle_mode(handle) == YONDER_LEASE_SHARED))
		cause = region->shared ? "open for shared writing" : "open without shared writing";
	else if (region->nr_uncached && writing)
		cause = "attached as a disk";
	else if (first && handle->uncached && writing)
		cause = region->nr_writers ? "open for writing" : "open for reading";
	if (!cause)
		return 0;
	return yonder_why(why, -EBUSY, "'%s' is %s on this host", desc->info.name, cause);
}

static void stop_writing(struct yonder_region *region)
{
	lockdep_assert_held(&region->lock);

	yonder_dax_set_writable(&region->dax, false);
	if (!region->shared && !yonder_region_flush(region, yonder_io_deadline()))
		yonder_home_downgrade(region->object);
}

static int admit(struct yonder_region *region, struct yonder_region_handle *handle, u64 deadline,
		 char *why)
{
	struct yonder_object *object = region->object;
	int err = check_other_handles(region, handle, why);

	if (!err)
		err = learn_size(region, deadline, why);
	/* An open must see what other hosts have synced. */
	if (!err && region->shared)
		err = yonder_cache_refresh(region, &region->advice, 0, yonder_region_size(region));
	if (!err && handle_writes(handle) && yonder_region_read_only(region))
		err = yonder_home_upgrade(object, deadline, why);
	if (err)
		return yonder_home_explain(object, err, why);
	if (handle_writes(handle))
		yonder_dax_set_writable(&region->dax, true);
	/* It has come just as the last writer went, and must not keep other readers out. */
	if (!handle_writes(handle) && !region->nr_writers && !yonder_region_read_only(region))
		stop_writing(region);
	handle->region = region;
	list_add_tail(&handle->node, &region->handles);
	region->nr_writers += handle_writes(handle);
	region->nr_uncached += handle->uncached;
	return 0;
}

/* Swapping to a server on the same host would free no memory, and can deadlock. */
static int check_swap(const struct yonder_descriptor *desc, char *why)
{
	struct yonder_peer home;
	bool local;

	local = !yonder_peer_find(&desc->home, &home) && yonder_conn_info(home.conn)->same_host;
	yonder_peer_put(&home);
	return local ? yonder_why(why, -EDEADLK, "'%s' is for swap, and its server is on this host",
				  desc->info.name) : 0;
}

int yonder_region_open(struct yonder_region_handle *handle, const struct yonder_descriptor *desc,
		       char *why)
{
	struct yonder_descriptor wanted = *desc;
	u64 deadline = yonder_io_deadline();
	struct yonder_object *object;
	struct yonder_region *region;
	int err;

	if (desc->stripe != YONDER_STRIPE)
		return yonder_why(why, -EPROTONOSUPPORT,
				  "'%s' has stripes of %u bytes, and this module knows only %u",
				  desc->info.name, desc->stripe, YONDER_STRIPE);
	if (desc->info.flags & YONDER_OBJECT_SWAP && handle->uncached && !handle->alone &&
	    check_swap(desc, why))
		return -EDEADLK;

	wanted.open_mode = handle_mode(handle);
	object = yonder_object_open(&wanted, &region_ops, deadline, why);
	if (IS_ERR(object))
		return PTR_ERR(object);
	region = object->private_data;
	err = mutex_lock_killable(&region->lock);
	if (!err) {
		err = admit(region, handle, deadline, why);
		/* While this host has it, no other could. If it fails, only growing must wait. */
		if (!err && handle_mode(handle) == YONDER_LEASE_EXCLUSIVE)
			yonder_region_zero_tail(region, deadline);
		mutex_unlock(&region->lock);
	}
	if (err)
		yonder_object_close(object);
	return err;
}

bool yonder_region_try_close(struct yonder_region_handle *handle)
{
	struct yonder_region *region = handle->region;
	struct yonder_object *object = region->object;
	bool last_writer;

	mutex_lock(&region->lock);
	last_writer = handle_writes(handle) && region->nr_writers == 1;
	if (last_writer && !yonder_cache_clean(region)) {
		mutex_unlock(&region->lock);
		return false;
	}

	list_del(&handle->node);
	region->nr_writers -= handle_writes(handle);
	region->nr_uncached -= handle->uncached;
	/* A page whose write-back failed looks clean, and has bytes that no server has. */
	if (list_empty(&region->handles) ||
	    (last_writer && atomic_read(&region->failed_writes)))
		yonder_cache_discard(region);
	if (list_empty(&region->handles))
		mtree_destroy(&region->advice);
	else if (last_writer)
		stop_writing(region);
	mutex_unlock(&region->lock);
	yonder_object_close(object);
	return true;
}

void yonder_region_close(struct yonder_region_handle *handle)
{
	WARN_ON_ONCE(!handle->uncached);
	WARN_ON_ONCE(!yonder_region_try_close(handle));
}

int yonder_regions_init(const struct yonder_region_watcher *tell)
{
	int err;

	watcher = tell;
	yonder_region_wq = alloc_workqueue("yonder_region", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!yonder_region_wq)
		return -ENOMEM;
	err = yonder_transfers_init();
	if (err)
		goto destroy_wq;
	err = yonder_cache_mount();
	if (err)
		goto exit_transfers;
	return 0;

exit_transfers:
	yonder_transfers_exit();
destroy_wq:
	destroy_workqueue(yonder_region_wq);
	return err;
}

void yonder_regions_exit(void)
{
	/* A task that was killed while it closed one has not waited for it to go. */
	yonder_objects_close();
	destroy_workqueue(yonder_region_wq);
	yonder_cache_unmount();
	yonder_transfers_exit();
}
