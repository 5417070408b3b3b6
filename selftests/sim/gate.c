// SPDX-License-Identifier: GPL-2.0-only
/* The gate, and the requests to the home. */
#include <errno.h>
#include <hooks.h>
#include <linux/minmax.h>

#include "cluster/event.h"
#include "pool.h"

/* No task here sleeps on events. */
void yonder_event_signal(void)
{
}

u64 yonder_io_deadline(void)
{
	return now + (faults_struck() ? config.io_timeout : patient_timeout());
}

int object_wait(struct yonder_object *object, u64 deadline)
{
	if (object->host->dead)
		return -EIDRM;
	if (signal_arrives())
		return -EINTR;
	return fiber_wait(&object->host->changed, deadline) ? 0 : -ETIMEDOUT;
}

/* The same, but only for a while: a request that has to wait is repeated. */
static int pause_for_home(struct yonder_object *object, u64 deadline)
{
	return object_wait(object, now < deadline ? min(deadline, now + config.term) : deadline);
}

static bool is_open(const struct yonder_object *object)
{
	return !object->shut && !object->seized && object->home &&
	       object->home->face.valid_until > now;
}

int yonder_object_enter(struct yonder_object *object, u64 deadline, struct yonder_link **home)
{
	shim_might_sleep();
	while (!is_open(object)) {
		int error = object_wait(object, deadline);

		if (error)
			return error;
	}
	object->inside++;
	*home = &object->home->face;
	return 0;
}

void object_assert_inside(const struct yonder_object *object, const char *what)
{
	if (!object->inside)
		fail("%s outside the gate", what);
}

void yonder_object_leave(struct yonder_object *object)
{
	object_assert_inside(object, "leaving");
	if (--object->inside)
		return;
	if (object->host->in_flight)
		fail("the gate is empty, with chains in flight");
	if (object->shut || object->seized)
		fibers_wake(&object->host->changed);
}

bool yonder_object_shutting(struct yonder_object *object)
{
	return object->shut || (object->seized && !object->seizer_inside);
}

bool object_knows(const struct yonder_object *object, u32 nr)
{
	return nr < SEGMENTS_MAX && object->known[nr].size;
}

const struct yonder_segment *yonder_object_segment(struct yonder_object *object, u32 nr)
{
	if (!object_knows(object, nr))
		return NULL;
	object_assert_inside(object, "looking up a segment");
	return &object->known[nr];
}

static bool is_listed(u32 nr)
{
	return nr < SEGMENTS_MAX && segments[nr].bytes && !segments[nr].retiring;
}

void object_learn(struct yonder_object *object, u32 nr)
{
	const struct segment *segment = &segments[nr];
	struct link *link = object->host->links[segment->server];

	object->known[nr] = (struct yonder_segment){
		link ? &link->face : NULL, segment->rkey, segment->size, segment->space,
		segment->addr,
	};
}

static void learn_table(struct yonder_object *object)
{
	for (u32 nr = 0; nr < SEGMENTS_MAX; nr++)
		if (is_listed(nr))
			object_learn(object, nr);
}

int object_ask_home(struct yonder_object *object, u64 deadline)
{
	int error = 0;

	shim_might_sleep();
	while (!error) {
		struct link *home = object->home;

		if (home && link_carry(home, deadline))
			return 0;
		if (home == object->home || !object->home)
			error = object_wait(object, deadline);
	}
	return error;
}

int yonder_object_reach(struct yonder_object *object, u32 nr, u64 deadline)
{
	int error;

	while (!(error = object_ask_home(object, deadline))) {
		struct link *link;

		if (!is_listed(nr)) {
			error = -ENOENT;
			break;
		}
		link = object->host->links[segments[nr].server];
		if (link && !link->failed) {
			if (one_in(2))
				learn_table(object);
			object_learn(object, nr);
			break;
		}
		error = object_wait(object, deadline);
		if (error)
			break;
	}
	fiber_sleep(any_delay());
	trace("reaches seg%u: %d", nr, error);
	return error;
}

/* Takes the home's answer to a request. False once @error is the caller's. */
static bool ask_again(struct yonder_object *object, int *error, u64 deadline)
{
	home_run(false);
	if (*error != -EAGAIN)
		return false;
	*error = pause_for_home(object, deadline) ?: object_ask_home(object, deadline);
	return !*error;
}

int yonder_object_want_lease(struct yonder_object *object, const u8 *key, u32 key_len, bool before,
			     bool write, u64 deadline)
{
	int error = object_ask_home(object, deadline);

	if (error)
		return error;
	trace("wants to %s", write ? "write" : "read");
	do
		error = lease_want(&leases, object->home->session->holder, key, key_len, before,
				   write, now);
	while (ask_again(object, &error, deadline));
	return error;
}

int object_take_lease(struct yonder_object *object, const struct lease_range *range, u32 mode,
		      u64 deadline)
{
	int error = object_ask_home(object, deadline);

	if (error)
		return error;
	do
		error = lease_take(&leases, object->home->session->holder, range, mode, now);
	while (ask_again(object, &error, deadline));
	return error;
}

void yonder_object_touch(struct yonder_object *object, bool write)
{
	object->activity |= write ? YONDER_WIRE_WRITING : YONDER_WIRE_READING;
}

u32 object_activity(struct yonder_object *object)
{
	u32 activity = object->activity;

	object->activity = 0;
	return activity;
}

static bool is_seizer(const struct yonder_object *object)
{
	return object->home && object->home->session &&
	       leases.locker == object->home->session->holder;
}

static int quiesce_all(struct yonder_object *object, u64 deadline)
{
	int error = object_ask_home(object, deadline);

	if (error)
		return error;
	do
		error = lease_lock_exclusive(&leases, object->home->session->holder);
	while (ask_again(object, &error, deadline));
	return error;
}

static void end_seizure(struct yonder_object *object)
{
	object->seizing = false;
	object->seized = false;
	object->seizer_inside = false;
	if (is_seizer(object))
		lease_unlock_exclusive(&leases, object->home->session->holder);
	home_run(true);
	fibers_wake(&object->host->changed);
}

int yonder_object_lock_exclusive(struct yonder_object *object, u64 deadline)
{
	int error = 0;

	while (object->seizing && !error)
		error = object_wait(object, deadline);
	if (error)
		return error;
	object->seizing = true;
	while (!error && !(error = quiesce_all(object, deadline))) {
		object->seized = true;
		if (!object->inside && !object->shut && object_is_healthy(object)) {
			trace("has seized the index");
			learn_table(object);
			object->seizer_inside = true;
			object->inside++;
			return 0;
		}
		error = pause_for_home(object, deadline);
	}
	end_seizure(object);
	return error;
}

int yonder_object_unlock_exclusive(struct yonder_object *object)
{
	bool held = now < object->home->face.valid_until;

	if (!held)
		link_fail(object->home, "its term has run out");
	yonder_object_leave(object);
	end_seizure(object);
	return held ? 0 : -ENOTCONN;
}

static int ask_while_seized(struct yonder_object *object)
{
	if (!object->seizer_inside)
		fail("the index is not seized");
	return link_carry(object->home, NEVER) ? 0 : -ENOTCONN;
}

int yonder_alloc_read_bitmap(struct yonder_object *object, u32 nr, unsigned long *map, u32 bits)
{
	int error = ask_while_seized(object);

	if (error)
		return error;
	if (!object_knows(object, nr) || bits != segments[nr].map.units)
		fail("no seg%u of %u units", nr, bits);
	memcpy(map, segments[nr].map.bits, extent_map_bytes(bits));
	return 0;
}

int yonder_alloc_reclaim(struct yonder_object *object, const struct yonder_extent *extents,
			 u32 count)
{
	int error = ask_while_seized(object);

	if (error)
		return error;
	repair_epoch++;
	stash_follow_epoch(object);
	for (u32 i = 0; i < count; i++)
		segment_free(&extents[i]);
	return 0;
}
