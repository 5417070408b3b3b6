// SPDX-License-Identifier: GPL-2.0-only
/* A heap of what the NICs are to do, with one event of the simulator's for the earliest. */
#include "scale.h"

#define ITEMS_MAX	65536

/* From place one on. Items of one time run in the order in which they were added. */
static struct due {
	u64 at;
	u64 turn;
	struct agenda_item *item;
} heap[ITEMS_MAX];

static u32 nr_items;

static bool sooner(const struct due *a, const struct due *b)
{
	return a->at != b->at ? a->at < b->at : a->turn < b->turn;
}

static struct agenda_item *take_first(void)
{
	struct agenda_item *first = heap[1].item;
	struct due last = heap[nr_items--];
	u32 place = 1;

	for (u32 child; (child = 2 * place) <= nr_items; place = child) {
		child += child < nr_items && sooner(&heap[child + 1], &heap[child]);
		if (!sooner(&heap[child], &last))
			break;
		heap[place] = heap[child];
	}
	heap[place] = last;
	return first;
}

static void run_first(struct event *event)
{
	struct agenda_item *item = take_first();

	item->run(item);
	if (nr_items)
		event_set(event, heap[1].at);
}

void agenda_add(struct agenda_item *item, u64 at)
{
	static struct event alarm = { .run = run_first };
	static u64 turns;
	struct due due = { max(at, now), turns++, item };
	u32 place = ++nr_items;

	if (place == ITEMS_MAX)
		fail("too many chains are in flight");
	for (; place > 1 && sooner(&due, &heap[place / 2]); place /= 2)
		heap[place] = heap[place / 2];
	heap[place] = due;
	if (place == 1)
		event_set(&alarm, due.at);
}
