// SPDX-License-Identifier: GPL-2.0-only
/*
 * Creating, finding and dropping objects, and judging the answers. An object must exist from
 * the moment that any host has been told of it, until somebody tries to drop it or a store
 * is lost with its home. It must not be found once a drop has succeeded.
 */
#include "admin/catalog.h"
#include "cluster/lookup.h"
#include "cluster/membership.h"
#include "world.h"

#define LISTED_MAX	16

/* Times are zero for what has not happened. */
struct known {
	u64 id;
	char name[8];
	__le64 pool;		/* of the host that saw it first */
	u64 seen_at;
	u64 dropped_at;
	bool drop_tried;
	bool lost_home;
	bool lost_segments;
};

struct listing {
	struct yonder_list request;
	u32 count;
	struct yonder_object_info infos[LISTED_MAX];
};

static struct known *objects;
static u32 nr_objects;
static u64 home_lost_with;

#define for_each_known(object) \
	for (struct known *object = objects; object && object < objects + nr_objects; object++)

void names_start(void)
{
	home_lost_with = 0;
}

void names_end(void)
{
	free(objects);
	objects = NULL;
	nr_objects = 0;
}

/* The result lasts until the next call. */
static struct known *know(u64 id, const char *name)
{
	struct known *new;

	for_each_known(object)
		if (object->id == id)
			return object;
	new = array_push(objects, nr_objects);
	*new = (struct known){ id };
	strscpy(new->name, name, sizeof(new->name));
	return new;
}

static bool must_exist(const struct known *object, u64 since)
{
	return object->seen_at && object->seen_at < since && !object->drop_tried &&
	       !object->lost_home;
}

static __le64 own_pool(void)
{
	__le64 pool = yonder_membership_lock()->list.pool;

	yonder_membership_unlock();
	return pool;
}

/* A host takes its servers for a new pool, if all that it knows of have lost their lists. */
static bool must_be_found(const struct known *object, u64 since)
{
	return must_exist(object, since) && (!list_may_be_lost() || own_pool() == object->pool);
}

/* A call that began at @since has found that @name means @id, or with zero nothing. */
static void judge(const char *name, u64 id, u64 since)
{
	for_each_known(object)
		if (!strcmp(object->name, name) && object->id != id && must_be_found(object, since))
			fail("'%s' is said to be %016llx, but it is %016llx", name, id, object->id);
}

static void judge_info(const struct yonder_object_info *info, u64 since)
{
	struct known *object = know(info->id, info->name);

	if (info->flags & YONDER_OBJECT_NO_ATTRS) {
		if (info->health == YONDER_HEALTH_LOST && must_exist(object, since))
			fail("'%s' is said to be lost, and is not", info->name);
		return;
	}
	if (object->dropped_at && object->dropped_at < since)
		fail("'%s' is found after it has been dropped", info->name);
	judge(info->name, info->id, since);
	if (!object->seen_at) {
		object->seen_at = now;
		object->pool = own_pool();
	}
}

static int judge_error(const char *what, const char *name, int error, const char *why)
{
	trace("%s '%s': %s %s", what, name, error ? strerrorname_np(-error) : "done", why);
	sim_progress();
	audit_names();
	if (!error || disturbed() || config.move_weight || (error == -EINTR && current->killed) ||
	    (error == -ENOSPC && config.tight) || error == -EEXIST || error == -ENOENT ||
	    error == -EBUSY)
		return error;
	fail("nothing excuses %s from %s '%s': %s", strerrorname_np(-error), what, name, why);
}

int name_create(const char *name, u32 kind, const char *on)
{
	struct yonder_descriptor desc = { .info = { .kind = kind, .mode = 0600 } };
	char why[YONDER_WHY_SIZE] = "";
	u64 since = now;
	int error;

	strscpy(desc.info.name, name, sizeof(desc.info.name));
	trace("creates '%s'", name);
	if (kind == YONDER_KIND_INDEX) {
		desc.info.lease_policy = config.policy;
		desc.node_size = 1 << config.node_shift;
		error = sim_index_create(&desc, on, why);
	} else {
		desc.info.size = SZ_64K * between(1, 4);
		desc.stripe = SZ_64K;
		error = yonder_catalog_create(&desc, on, NULL, why);
	}
	if (!error)
		judge_info(&desc.info, since);
	tally_add(creates, !error);
	tally_add(names_taken, error == -EEXIST);
	return judge_error("creating", name, error, why);
}

int name_find(const char *name, bool wait, struct yonder_descriptor *desc)
{
	char why[YONDER_WHY_SIZE] = "";
	u64 since = now;
	int error;

	trace("looks for '%s'", name);
	error = (wait ? yonder_catalog_find : yonder_catalog_peek)(name, 0, desc, why);
	if (!error)
		judge_info(&desc->info, since);
	else if (error == -ENOENT)
		judge(name, 0, since);
	tally(lookups);
	return judge_error("finding", name, error, why);
}

int name_drop(const char *name)
{
	char why[YONDER_WHY_SIZE] = "";
	struct yonder_descriptor desc;
	int error = name_find(name, true, &desc);

	if (error)
		return error;
	/* To drop what seemed lost, while it was being created, must do it no harm. */
	if (desc.info.health == YONDER_HEALTH_OK)
		know(desc.info.id, name)->drop_tried = true;
	trace("drops '%s'", name);
	error = yonder_catalog_drop(&desc, why);
	if (!error && desc.info.health == YONDER_HEALTH_OK)
		know(desc.info.id, name)->dropped_at = now;
	tally_add(drops, !error);
	return judge_error("dropping", name, error, why);
}

static int add_listed(struct yonder_array *array, const void *info, size_t size)
{
	struct listing *listing = container_of(array, struct listing, request.array);

	if (listing->count == LISTED_MAX)
		fail("a listing has too many objects");
	listing->infos[listing->count++] = *(const struct yonder_object_info *)info;
	return 0;
}

int names_list(bool drop)
{
	struct listing listing = {};
	u64 since = now;
	int error = yonder_catalog_list(&listing.request, add_listed);
	bool partial = listing.request.result_flags & YONDER_LIST_PARTIAL;

	if (judge_error("listing", "", error, listing.request.why))
		return error;
	for (u32 i = 0; i < listing.count; i++)
		judge_info(&listing.infos[i], since);
	for_each_known(object) {
		bool listed = partial;

		for (u32 i = 0; i < listing.count; i++)
			listed |= listing.infos[i].id == object->id;
		if (!listed && must_be_found(object, since))
			fail("'%s' is missing from a listing", object->name);
	}
	for (u32 i = 0; drop && i < listing.count; i++)
		name_drop(listing.infos[i].name);
	return partial ? -EHOSTDOWN : (int)listing.count;
}

/* Note that @object goes with the store of @server, and that the pool must have a record of it. */
static void lose_home(struct known *object, u32 server)
{
	if (must_exist(object, now))
		home_lost_with = sim_store_id(server);
	object->lost_home = true;
}

void names_lose(u32 server)
{
	const struct yonder_store_migration *move;
	const struct yonder_store_segment *segment;
	const struct yonder_store_object *home;

	for_each_stored(segment, server, YONDER_STORE_SEGMENT)
		know(le64_to_cpu(segment->label.object), segment->label.name)->lost_segments = true;
	/* A home that has arrived is given up if the old one cannot say that it has committed. */
	for (u32 nr = 0; nr < SERVERS_MAX; nr++)
		for_each_stored(move, nr, YONDER_STORE_MIGRATION)
			if (le32_to_cpu(move->state) == YONDER_MIGRATION_ARRIVING &&
			    (nr == server || le64_to_cpu(move->peer.id) == sim_store_id(server)))
				lose_home(know(le64_to_cpu(move->object), move->name), server);
	for_each_stored(home, server, YONDER_STORE_OBJECT)
		lose_home(know(le64_to_cpu(home->object.id), home->object.name), server);
}

u64 lost_home(void)
{
	return home_lost_with;
}

bool object_is_lost(u64 id)
{
	for_each_known(object)
		if (object->id == id)
			return object->lost_home || object->lost_segments;
	return false;
}

bool main_is_lost(void)
{
	for_each_known(object)
		if (!strcmp(object->name, MAIN_INDEX) && object_is_lost(object->id))
			return true;
	return false;
}

/* A drop does not wait for a server that is down, whose share then shows as a lost object. */
bool may_leave_segments(u64 id)
{
	for_each_known(object)
		if (object->id == id)
			return object->lost_home ||
			       (object->drop_tried && (disturbed() || !object->dropped_at));
	return false;
}
