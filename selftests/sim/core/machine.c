// SPDX-License-Identifier: GPL-2.0-only
#include <linux/align.h>
#include <linux/minmax.h>
#include <linux/sizes.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#include "sim.h"

#define unchecked	__attribute__((no_sanitize("address", "undefined")))

/* AddressSanitizer maps and unmaps each block above this size, so those are kept for reuse. */
#define LARGE		SZ_64K
#define LARGE_KEPT	64

/* Lies just before the memory that it describes, and is poisoned. */
struct block {
	struct list_head node;
	void *start;
	u32 size;
	u32 total;
};

struct machine *here;

static struct machine *resident;
static void *initial_globals;

static struct {
	void *start;
	size_t total;
} large[LARGE_KEPT];

static size_t globals_size(void)
{
	return globals_end - globals_start;
}

struct line {
	char __attribute__((vector_size(16))) bytes;
} __attribute__((may_alias));

unchecked static void copy_globals(void *to, const void *from)
{
	const struct line *in = from, *end = from + globals_size();

	for (struct line *out = to; in < end; in += 4, out += 4) {
		out[0].bytes = in[0].bytes;
		out[1].bytes = in[1].bytes;
		out[2].bytes = in[2].bytes;
		out[3].bytes = in[3].bytes;
		/* The compiler must not make a memcpy() of this, which would be checked. */
		barrier();
	}
}

void machine_enter(struct machine *machine)
{
	here = machine;
	if (!machine || !machine->globals || machine == resident)
		return;
	if (resident)
		copy_globals(resident->globals, globals_start);
	copy_globals(globals_start, machine->globals);
	resident = machine;
}

static void *take_large(size_t total)
{
	for (u32 i = 0; i < LARGE_KEPT; i++) {
		if (large[i].total == total) {
			large[i].total = 0;
			ASAN_UNPOISON_MEMORY_REGION(large[i].start, total);
			return large[i].start;
		}
	}
	return malloc(total);
}

static void keep_large(void *start, size_t total)
{
	static u32 victim;
	u32 i = 0;

	while (i < LARGE_KEPT && large[i].total)
		i++;
	if (i == LARGE_KEPT) {
		i = victim++ % LARGE_KEPT;
		free(large[i].start);
	}
	ASAN_POISON_MEMORY_REGION(start, total);
	large[i].start = start;
	large[i].total = total;
}

unchecked void *machine_aligned_alloc(size_t align, size_t size)
{
	size_t total = sizeof(struct block) + size + (align > 16 ? align : 0);
	struct list_head *list = &here->blocks;
	void *start, *memory;
	struct block *block;

	if (size > SZ_1G)
		return NULL;
	if (total > LARGE)
		total = ALIGN(total, LARGE);
	start = total > LARGE ? take_large(total) : malloc(total);
	if (!start)
		fail("the simulator is out of memory");
	memory = PTR_ALIGN(start + sizeof(*block), align);
	block = memory - sizeof(*block);
	*block = (struct block){ { list->next, list }, start, size, total };
	list->next->prev = &block->node;
	list->next = &block->node;
	ASAN_POISON_MEMORY_REGION(start, memory - start);
	ASAN_POISON_MEMORY_REGION(memory + size, start + total - (memory + size));
	return memory;
}

unchecked void machine_free(void *memory)
{
	struct block *block = memory - sizeof(*block);

	if (!memory)
		return;
	if (!block->node.next)
		fail("memory is freed twice");
	block->node.next->prev = block->node.prev;
	block->node.prev->next = block->node.next;
	block->node.next = NULL;
	if (block->total > LARGE)
		keep_large(block->start, block->total);
	else
		free(block->start);
}

void *machine_malloc(size_t size)
{
	return machine_aligned_alloc(16, size);
}

void *machine_calloc(size_t count, size_t size)
{
	void *memory = machine_malloc(count * size);

	return memory ? memset(memory, 0, count * size) : NULL;
}

unchecked static size_t size_of(const void *memory)
{
	return ((const struct block *)memory)[-1].size;
}

void *machine_realloc(void *memory, size_t size)
{
	void *moved = machine_malloc(size);

	if (memory && moved) {
		memcpy(moved, memory, min(size, size_of(memory)));
		machine_free(memory);
	}
	return moved;
}

static void *newest_allocation(struct machine *machine)
{
	return list_empty(&machine->blocks) ? NULL : (struct block *)machine->blocks.next + 1;
}

static void reap(struct event *event)
{
	struct machine *machine = container_of(event, struct machine, reap);

	/* Its fibers may wait on queues that are among its globals. */
	machine_enter(machine);
	fibers_discard(machine);
	while (newest_allocation(machine))
		machine_free(newest_allocation(machine));
	if (resident == machine)
		resident = NULL;
	free(machine->globals);
	machine->globals = NULL;
	here = NULL;
}

void machine_init(struct machine *machine, char kind, u32 nr)
{
	*machine = (struct machine){ .clock_lead = between(100, 1000) * NSEC_PER_SEC };
	snprintf(machine->name, sizeof(machine->name), "%c%u", kind, nr);
	INIT_LIST_HEAD(&machine->blocks);
	machine->reap.run = reap;
	if (kind != 'h')
		return;
	if (!initial_globals) {
		initial_globals = must_alloc(globals_size(), 1);
		copy_globals(initial_globals, globals_start);
	}
	machine->globals = memcpy(must_alloc(globals_size(), 1), initial_globals, globals_size());
}

void machine_kill(struct machine *machine)
{
	machine->dead = true;
	event_set(&machine->reap, now);
}

void machine_freeze(struct machine *machine, u64 ns, bool paused)
{
	machine->frozen_until = max(machine->frozen_until, now + ns);
	if (!paused)
		return;
	events_postpone(machine, ns);
	machine->clock_lead -= ns;
	machine->clock_gaps++;
}

void machine_assert_empty(void)
{
	void *leaked = newest_allocation(here);

	if (fibers_count(here) > 1 || events_postpone(here, 0)) {
		fibers_list();
		fail("a thread or a timer is left behind");
	}
	if (!leaked)
		return;
#ifdef __SANITIZE_ADDRESS__
	__asan_describe_address(leaked);
#endif
	fail("an allocation of %zu bytes is left behind", size_of(leaked));
}
