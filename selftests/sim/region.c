// SPDX-License-Identifier: GPL-2.0-only
/*
 * Hosts take turns at one word of a region, as its only writer. Each must read what the last
 * has written, however the region has moved and whatever became of the others.
 */
#include "object/home.h"
#include "world.h"

/**
 * struct word - the first word of a region's first segment
 * @id: of the region
 * @value: what a host last read or is known to have written
 * @doubtful: what a host has since tried to write, or zero
 */
struct word {
	u64 id;
	u64 value;
	u64 doubtful;
};

static struct word *words;
static u32 nr_words;

void regions_end(void)
{
	free(words);
	words = NULL;
	nr_words = 0;
}

static struct word *word_of(const struct yonder_object *object)
{
	struct word *word;

	for (u32 i = 0; i < nr_words; i++)
		if (words[i].id == object->desc.info.id)
			return &words[i];
	word = array_push(words, nr_words);
	*word = (struct word){ object->desc.info.id };
	return word;
}

/* While this is so, no other host can have the region. */
static bool is_owner(struct yonder_link *home)
{
	return yonder_link_unbroken(home) && yonder_link_valid(home);
}

static int run_verb(const struct yonder_segment *segment, struct yonder_arena *arena,
		    enum yonder_verb_op op)
{
	struct yonder_verb flush, verb = {
		.next = &flush,
		.op = op,
		.buf = arena->base,
		.raddr = segment->addr,
		.rkey = segment->rkey,
		.len = sizeof(u64),
	};
	struct yonder_chain chain = { .link = segment->link, .arena = arena, .first = &verb };

	yonder_verb_flush(&flush, segment->link, arena->base + sizeof(u64));
	yonder_chains_run(&chain, 1, NULL);
	return chain.status;
}

static void advance_word(struct yonder_object *object, struct yonder_link *home,
			 struct yonder_arena *arena)
{
	const struct yonder_segment *segment = yonder_object_segment(object, 0);
	u64 *value = arena->base;
	struct word *word;

	if (!segment || !segment->link || run_verb(segment, arena, YONDER_VERB_READ) ||
	    !is_owner(home))
		return;
	word = word_of(object);
	if (*value != word->value && (!word->doubtful || *value != word->doubtful))
		fail("region '%s' holds %llu, and not %llu", object->desc.info.name, *value,
		     word->value);
	word->value = *value;
	*value = now;
	word->doubtful = *value;
	if (run_verb(segment, arena, YONDER_VERB_WRITE) || !is_owner(home))
		return;
	*word_of(object) = (struct word){ object->desc.info.id, *value };
	tally(region_writes);
}

static void *attach(struct yonder_object *object)
{
	return object;
}

void region_use(struct yonder_descriptor *desc)
{
	static const struct yonder_object_ops ops = { .attach = attach };
	char why[YONDER_WHY_SIZE] = "";
	struct yonder_object *object;
	struct yonder_arena *arena;
	struct yonder_link *home;

	desc->open_mode = YONDER_LEASE_EXCLUSIVE;
	for (u32 tries = spread(1, 6);; fiber_sleep(spread(config.term / 16, config.term))) {
		object = yonder_object_open(desc, &ops, yonder_io_deadline(), why);
		if (PTR_ERR(object) != -EBUSY || !--tries)
			break;
	}
	trace("opens '%s': %s", desc->info.name, IS_ERR(object) ? why : "done");
	tally_add(regions_busy, PTR_ERR(object) == -EBUSY);
	if (IS_ERR(object))
		return;
	arena = yonder_arena_create(2 * sizeof(u64));
	for (u32 turns = spread(1, 16); turns--;) {
		if (yonder_object_reach(object, 0, yonder_io_deadline()) ||
		    yonder_object_enter(object, yonder_io_deadline(), &home))
			break;
		advance_word(object, home, arena);
		yonder_object_leave(object);
		fault_point(AT_REQUEST, this_host(), SERVERS_MAX);
		fiber_check_alive();
		fiber_sleep(spread(liberties.step, 1000 * liberties.step));
	}
	tally_add(regions_overtaken, object->error == -ESTALE);
	yonder_arena_destroy(arena);
	yonder_object_close(object);
}
