// SPDX-License-Identifier: GPL-2.0-only

#include <linux/completion.h>
#include <linux/mm.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>

#include "region/private.h"
#include "region/task/copy.h"

#define SLOTS		4
#define STRIPE_PAGES	(YONDER_STRIPE / PAGE_SIZE)

/* Room for one stripe. @vacant is complete while it holds none. */
struct slot {
	struct yonder_region_copy *copy;
	struct yonder_transfer read;
	struct yonder_transfer write;
	struct completion vacant;
	struct page *pages[STRIPE_PAGES];
	struct scatterlist sg[STRIPE_PAGES];
};

struct yonder_region_copy {
	struct yonder_region *from;
	struct yonder_region *to;
	struct yonder_issuer *issuer;
	int error;
	unsigned int loads;
	struct slot slots[SLOTS];
};

static void vacate(struct slot *slot, int status)
{
	if (status)
		cmpxchg(&slot->copy->error, 0, status);
	complete(&slot->vacant);
}

static void write_end(struct yonder_transfer *transfer, int status)
{
	vacate(container_of(transfer, struct slot, write), status);
}

static void read_end(struct yonder_transfer *transfer, int status)
{
	struct slot *slot = container_of(transfer, struct slot, read);

	if (status)
		vacate(slot, status);
	else
		yonder_transfer_submit(slot->copy->to, &slot->write, NULL);
}

void yonder_region_copy_add(struct yonder_region_copy *copy, u64 offset, u32 len)
{
	struct slot *slot = &copy->slots[copy->loads++ % SLOTS];
	u32 i, nents = DIV_ROUND_UP(len, PAGE_SIZE);

	wait_for_completion(&slot->vacant);
	if (READ_ONCE(copy->error)) {
		vacate(slot, 0);
		return;
	}

	sg_init_table(slot->sg, nents);
	for (i = 0; i < nents; i++)
		sg_set_page(&slot->sg[i], slot->pages[i],
			    min_t(u32, len - i * PAGE_SIZE, PAGE_SIZE), 0);
	slot->read = (struct yonder_transfer) {
		.op = YONDER_TRANSFER_READ,
		.offset = offset,
		.len = len,
		.nents = nents,
		.sg = slot->sg,
		.deadline = yonder_io_deadline(),
		.end = read_end,
	};
	slot->write = slot->read;
	slot->write.op = YONDER_TRANSFER_WRITE;
	slot->write.flush = true;
	slot->write.once = copy->to->shared;
	slot->write.issuer = copy->issuer;
	slot->write.end = write_end;
	yonder_transfer_submit(copy->from, &slot->read, NULL);
}

int yonder_region_copy_wait(struct yonder_region_copy *copy)
{
	struct slot *slot;

	for (slot = copy->slots; slot < copy->slots + SLOTS; slot++) {
		wait_for_completion(&slot->vacant);
		vacate(slot, 0);
	}
	return copy->error;
}

void yonder_region_copy_destroy(struct yonder_region_copy *copy)
{
	struct slot *slot;
	u32 i;

	for (slot = copy->slots; slot < copy->slots + SLOTS; slot++)
		for (i = 0; i < STRIPE_PAGES && slot->pages[i]; i++)
			__free_page(slot->pages[i]);
	kvfree(copy);
}

struct yonder_region_copy *yonder_region_copy_create(struct yonder_region *from,
						     struct yonder_region *to,
						     struct yonder_issuer *issuer)
{
	struct yonder_region_copy *copy = kvzalloc(sizeof(*copy), GFP_KERNEL);
	struct slot *slot;
	u32 i;

	if (!copy)
		return NULL;
	copy->from = from;
	copy->to = to;
	copy->issuer = issuer;
	for (slot = copy->slots; slot < copy->slots + SLOTS; slot++) {
		slot->copy = copy;
		init_completion(&slot->vacant);
		vacate(slot, 0);
		for (i = 0; i < STRIPE_PAGES; i++) {
			slot->pages[i] = alloc_page(GFP_KERNEL | __GFP_ZERO);
			if (!slot->pages[i]) {
				yonder_region_copy_destroy(copy);
				return NULL;
			}
		}
	}
	return copy;
}
