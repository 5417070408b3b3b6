// SPDX-License-Identifier: MIT
/*
 * Gets with no system call, from a mapping of the index's record cache.
 *
 * A descriptor may be closed or replaced without this library's knowledge. But each
 * close changes the generation in the table's header, so a thread that has bound a
 * descriptor's number to a table trusts that only while the generation stays.
 *
 * Each thread has bindings of its own, so that a hit takes no lock and no reference.
 * Threads share the mappings, each of which lasts until no binding has it.
 */

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>
#include <yonder/clock.h>
#include <yonder/records.h>

#include "internal.h"

#define FDS_MAX		65536

/* How many calls pass before a table is asked for, at first and at most. */
#define PATIENCE_MIN	16
#define PATIENCE_MAX	1024

struct mapping {
	struct mapping *next;
	unsigned int users;
	struct yonder_records_info info;
	void *parts[YONDER_RECORDS_PARTS];
};

/**
 * struct binding - what a thread knows of a descriptor's number
 * @mapping: NULL if it has no table; then only @countdown and @patience count
 * @view: of @mapping
 * @clock: of @mapping
 * @kvmclock: of @mapping, or NULL if this is no guest of KVM
 * @hits: this thread's counter
 * @generation: while the header has this, the number means the table's index
 * @renumberings: the process's count from before it was bound
 * @clock_lag: at least what the module's clock is ahead of this process's
 * @countdown: calls that cannot use a table, until the module is asked again
 * @patience: what @countdown starts from
 */
struct binding {
	struct mapping *mapping;
	struct yonder_records_view view;
	const struct yonder_clock_page *clock;
	const struct yonder_kvmclock_record *kvmclock;
	uint32_t *hits;
	uint64_t generation;
	unsigned long renumberings;
	uint64_t clock_lag;
	unsigned int countdown;
	unsigned int patience;
};

struct bindings {
	__u64 value[YONDER_RECORDS_VALUE_MAX / sizeof(__u64)];	/* until it is known to be whole */
	unsigned int nr;
	struct binding *by_fd[];
};

static __thread struct bindings *bindings;

/*
 * A number is free a moment before its close changes the generation. So this counts the
 * library's own opens, once they are done, and its closes, before they begin.
 */
static unsigned long renumberings;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t bindings_key;
static bool usable;

static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *mappings;

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void mapping_destroy(struct mapping *mapping)
{
	for (int part = 0; part < YONDER_RECORDS_PARTS; part++)
		if (mapping->parts[part])
			munmap(mapping->parts[part], mapping->info.size[part]);
	free(mapping);
}

static bool describe(int fd, struct yonder_records_info *info)
{
	return !ioctl(fd, YONDER_IOC_RECORDS, info) && info->layout == YONDER_RECORDS_LAYOUT;
}

static bool still_has(int fd, const struct yonder_records_info *before)
{
	struct yonder_records_info info;

	return describe(fd, &info) && info.id == before->id;
}

static struct mapping *mapping_create(int fd, const struct yonder_records_info *info)
{
	struct mapping *mapping = calloc(1, sizeof(*mapping));

	if (!mapping)
		return NULL;
	mapping->info = *info;
	for (int part = 0; part < YONDER_RECORDS_PARTS; part++) {
		int protection = part == YONDER_RECORDS_HINTS ? PROT_READ | PROT_WRITE : PROT_READ;
		void *start;

		if (!info->size[part])
			continue;
		start = mmap(NULL, info->size[part], protection, MAP_SHARED, fd,
			     YONDER_RECORDS_OFFSET(part));
		if (start == MAP_FAILED)
			goto destroy;
		mapping->parts[part] = start;
	}
	/* No id comes back, so all the parts are then of one table. */
	if (still_has(fd, info))
		return mapping;
destroy:
	mapping_destroy(mapping);
	return NULL;
}

static struct mapping *mapping_get(int fd, const struct yonder_records_info *info)
{
	struct mapping *mapping;

	pthread_mutex_lock(&mappings_lock);
	for (mapping = mappings; mapping && mapping->info.id != info->id; mapping = mapping->next)
		;
	if (!mapping) {
		mapping = mapping_create(fd, info);
		if (mapping) {
			mapping->next = mappings;
			mappings = mapping;
		}
	}
	if (mapping)
		mapping->users++;
	pthread_mutex_unlock(&mappings_lock);
	return mapping;
}

static void mapping_put(struct mapping *mapping)
{
	struct mapping **link = &mappings;

	if (!mapping)
		return;
	pthread_mutex_lock(&mappings_lock);
	if (!--mapping->users) {
		while (*link && *link != mapping)
			link = &(*link)->next;
		*link = mapping->next;
		mapping_destroy(mapping);
	}
	pthread_mutex_unlock(&mappings_lock);
}

/*
 * The generation is read before the descriptor is last seen to be the table's. So
 * any close that comes too late for that look comes in time to change the generation.
 */
static struct mapping *bind_table(struct binding *binding, int fd)
{
	static unsigned int next_counter;
	struct yonder_records_info info;
	uint64_t before = clock_ns(CLOCK_BOOTTIME);
	struct mapping *mapping;
	unsigned int counter;

	mapping = describe(fd, &info) ? mapping_get(fd, &info) : NULL;
	if (!mapping || !still_has(fd, &info)) {
		mapping_put(mapping);
		return NULL;
	}

	yonder_records_view_init(&binding->view, mapping->parts, &info);
	binding->generation = info.generation;
	binding->clock_lag = info.now - before;
	binding->clock = mapping->parts[YONDER_RECORDS_CLOCK];
	binding->kvmclock = NULL;
	if (mapping->info.size[YONDER_RECORDS_CLOCK] > getpagesize())
		binding->kvmclock = (const void *)((const char *)binding->clock + getpagesize());
	counter = getpid() + __atomic_fetch_add(&next_counter, 1, __ATOMIC_RELAXED);
	binding->hits = &binding->view.hints->counters[counter % YONDER_RECORDS_COUNTERS].hits;
	return mapping;
}

static __attribute__((noinline)) void rebind(struct binding *binding, int fd)
{
	struct mapping *old = binding->mapping;
	int saved = errno;

	binding->renumberings = __atomic_load_n(&renumberings, __ATOMIC_ACQUIRE);
	binding->mapping = bind_table(binding, fd);
	mapping_put(old);
	binding->patience = binding->mapping && binding->mapping != old ?
			    PATIENCE_MIN : MIN(2 * binding->patience, PATIENCE_MAX);
	binding->countdown = binding->patience;
	errno = saved;
}

void yonder_records_opened(void)
{
	__atomic_fetch_add(&renumberings, 1, __ATOMIC_RELEASE);
}

static void forget(int fd)
{
	if (!bindings || (unsigned int)fd >= bindings->nr || !bindings->by_fd[fd])
		return;
	mapping_put(bindings->by_fd[fd]->mapping);
	free(bindings->by_fd[fd]);
	bindings->by_fd[fd] = NULL;
}

void yonder_records_closing(int fd)
{
	__atomic_fetch_add(&renumberings, 1, __ATOMIC_RELEASE);
	forget(fd);
}

static void forget_all(void *unused)
{
	for (unsigned int fd = 0; bindings && fd < bindings->nr; fd++)
		forget((int)fd);
	free(bindings);
	bindings = NULL;
}

static void before_fork(void)
{
	pthread_mutex_lock(&mappings_lock);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&mappings_lock);
}

/* The child may be in another time namespace. What only other threads had mapped goes too. */
static void in_child(void)
{
	after_fork();
	forget_all(NULL);
	while (mappings) {
		mappings->users = 1;
		mapping_put(mappings);
	}
}

static void set_up(void)
{
	usable = !pthread_key_create(&bindings_key, forget_all) &&
		 !pthread_atfork(before_fork, after_fork, in_child);
}

static __attribute__((noinline)) void binding_create(int fd)
{
	unsigned int nr = bindings ? bindings->nr : 0;

	pthread_once(&once, set_up);
	if (!usable || (unsigned int)fd >= FDS_MAX || pthread_setspecific(bindings_key, &usable))
		return;

	if ((unsigned int)fd >= nr) {
		struct bindings *grown;

		grown = realloc(bindings, sizeof(*grown) + (fd + 1) * sizeof(struct binding *));
		if (!grown)
			return;
		for (grown->nr = nr; grown->nr <= (unsigned int)fd; grown->nr++)
			grown->by_fd[grown->nr] = NULL;
		bindings = grown;
	}
	bindings->by_fd[fd] = malloc(sizeof(struct binding));
	if (bindings->by_fd[fd])
		*bindings->by_fd[fd] = (struct binding){
			.countdown = PATIENCE_MIN,
			.patience = PATIENCE_MIN,
		};
}

/* Any CPU will do that this thread has run on since the call began. */
static bool kvmclock_seen(const struct binding *binding)
{
	unsigned int cpu = sched_getcpu();

	return cpu < YONDER_CLOCK_CPUS &&
	       yonder_records_load(binding->kvmclock[cpu].version) ==
	       __atomic_load_n(&binding->clock->kvmclock_seen[cpu], __ATOMIC_ACQUIRE);
}

/* setns() can put CLOCK_BOOTTIME back, and the operator the wall clock, so both must agree. */
static __always_inline bool is_live(const struct binding *binding)
{
	const struct yonder_records_header *header = binding->view.header;
	uint64_t from = yonder_records_load(header->valid_from), now;

	if (clock_ns(CLOCK_REALTIME_COARSE) >= yonder_records_load(header->wall_until))
		return false;
	now = clock_ns(CLOCK_BOOTTIME) + binding->clock_lag;
	if (now < from || (binding->kvmclock && !kvmclock_seen(binding)))
		return false;
	return yonder_records_live(header, now, yonder_records_load(binding->clock->gaps));
}

/* Whether @op has hit. Only then may the caller's buffer be touched. */
static __always_inline bool answer(const struct yonder_records_view *view, struct yonder_op *op,
				   __u64 *value)
{
	const __u8 *key = (const __u8 *)(uintptr_t)op->key;
	struct yonder_records_key hashed;
	int len;

	if (!yonder_records_may_answer(op) || !key || (!op->value && op->value_len))
		return false;
	hashed = yonder_records_key(view->seed, key, op->key_len);
	len = yonder_records_lookup(view, &hashed, key, op->key_len, value);
	if (len == YONDER_RECORDS_MISS)
		return false;
	if (yonder_records_answer(op, len))
		return true;
	if (len == sizeof(*value))
		memcpy((void *)(uintptr_t)op->value, value, sizeof(*value));
	else if (len)
		memmove((void *)(uintptr_t)op->value, value, len);
	return true;
}

/* How many operations at the start of @ops have hit. */
static __attribute__((noinline)) size_t answer_all(const struct yonder_records_view *view,
						   struct yonder_op *ops, size_t nr, __u64 *value)
{
	struct yonder_op *op = ops, *end = ops + nr;

	for (; op < end; op++) {
		/* The module must see all of a chain, and that a load is not alone. */
		if (op + 1 < end &&
		    (op[1].flags & YONDER_OP_LINKED || op[1].opcode == YONDER_OP_LOAD))
			break;
		if (!answer(view, op, value))
			break;
	}
	return op - ops;
}

/* The calling thread's binding of @fd, if its table can answer gets now. */
static __always_inline struct binding *live_binding(struct bindings *mine, int fd,
						    const struct yonder_op *ops, size_t nr)
{
	struct binding *binding = mine && (unsigned int)fd < mine->nr ? mine->by_fd[fd] : NULL;

	if (!binding) {
		binding_create(fd);
		return NULL;
	}
	if (binding->mapping) {
		if (!nr || !ops || ops->opcode != YONDER_OP_GET)
			return NULL;
		if (yonder_records_load(binding->view.header->generation) != binding->generation ||
		    yonder_records_load(renumberings) != binding->renumberings)
			binding->countdown = 1;
		else if (is_live(binding))
			return binding;
	}
	/* A new binding may find a table, and also sets the clock afresh. */
	if (!--binding->countdown)
		rebind(binding, fd);
	return NULL;
}

static __always_inline size_t submit_cached(int fd, struct yonder_op *ops, size_t nr)
{
	struct bindings *mine = bindings;
	struct binding *binding = live_binding(mine, fd, ops, nr);
	size_t done = 0;

	if (binding && nr == 1)
		done = answer(&binding->view, ops, mine->value);
	else if (binding)
		done = answer_all(&binding->view, ops, nr, mine->value);
	if (done)
		__atomic_fetch_add(binding->hits, done, __ATOMIC_RELAXED);
	return done;
}

int yonder_submit_cached(int fd, struct yonder_op *ops, size_t nr)
{
	return (int)submit_cached(fd, ops, MIN(nr, INT_MAX));
}

int yonder_submit(int fd, struct yonder_op *ops, size_t nr)
{
	size_t done = submit_cached(fd, ops, nr);

	return done == nr ? 0 : yonder_submit_rest(fd, ops, nr, done);
}
