// SPDX-License-Identifier: GPL-2.0-only

#include <linux/completion.h>
#include <linux/mm.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>

#include "region/copy.h"
#include "region/private.h"

#define BERTHS		4
#define STRIPE_PAGES	(YONDER_STRIPE / PAGE_SIZE)

/* Room for one stripe. @vacant is complete while it holds none. */
struct berth {
	struct yonder_ferry *ferry;
	struct yonder_transfer read;
	struct yonder_transfer write;
	struct completion vacant;
	struct page *pages[STRIPE_PAGES];
	struct scatterlist sg[STRIPE_PAGES];
};

struct yonder_ferry {
	struct yonder_region *from;
	struct yonder_region *to;
	struct yonder_issuer *issuer;
	int error;
	unsigned int loads;
	struct berth berths[BERTHS];
};

static void vacate(struct berth *berth, int status)
{
	if (status)
		cmpxchg(&berth->ferry->error, 0, status);
	complete(&berth->vacant);
}

static void write_end(struct yonder_transfer *transfer, int status)
{
	vacate(container_of(transfer, struct berth, write), status);
}

static void read_end(struct yonder_transfer *transfer, int status)
{
	struct berth *berth = container_of(transfer, struct berth, read);

	if (status)
		vacate(berth, status);
	else
		yonder_transfer_submit(berth->ferry->to, &berth->write, NULL);
}

void yonder_ferry_load(struct yonder_ferry *ferry, u64 offset, u32 len)
{
	struct berth *berth = &ferry->berths[ferry->loads++ % BERTHS];
	u32 i, nents = DIV_ROUND_UP(len, PAGE_SIZE);

	wait_for_completion(&berth->vacant);
	if (READ_ONCE(ferry->error)) {
		vacate(berth, 0);
		return;
	}

	sg_init_table(berth->sg, nents);
	for (i = 0; i < nents; i++)
		sg_set_page(&berth->sg[i], berth->pages[i],
			    min_t(u32, len - i * PAGE_SIZE, PAGE_SIZE), 0);
	berth->read = (struct yonder_transfer) {
		.op = YONDER_TRANSFER_READ,
		.offset = offset,
		.len = len,
		.nents = nents,
		.sg = berth->sg,
		.deadline = yonder_io_deadline(),
		.end = read_end,
	};
	berth->write = berth->read;
	berth->write.op = YONDER_TRANSFER_WRITE;
	berth->write.flush = true;
	berth->write.once = ferry->to->shared;
	berth->write.issuer = ferry->issuer;
	berth->write.end = write_end;
	yonder_transfer_submit(ferry->from, &berth->read, NULL);
}

int yonder_ferry_wait(struct yonder_ferry *ferry)
{
	struct berth *berth;

	for (berth = ferry->berths; berth < ferry->berths + BERTHS; berth++) {
		wait_for_completion(&berth->vacant);
		vacate(berth, 0);
	}
	return ferry->error;
}

void yonder_ferry_destroy(struct yonder_ferry *ferry)
{
	struct berth *berth;
	u32 i;

	for (berth = ferry->berths; berth < ferry->berths + BERTHS; berth++)
		for (i = 0; i < STRIPE_PAGES && berth->pages[i]; i++)
			__free_page(berth->pages[i]);
	kvfree(ferry);
}

struct yonder_ferry *yonder_ferry_create(struct yonder_region *from, struct yonder_region *to,
					 struct yonder_issuer *issuer)
{
	struct yonder_ferry *ferry = kvzalloc(sizeof(*ferry), GFP_KERNEL);
	struct berth *berth;
	u32 i;

	if (!ferry)
		return NULL;
	ferry->from = from;
	ferry->to = to;
	ferry->issuer = issuer;
	for (berth = ferry->berths; berth < ferry->berths + BERTHS; berth++) {
		berth->ferry = ferry;
		init_completion(&berth->vacant);
		vacate(berth, 0);
		for (i = 0; i < STRIPE_PAGES; i++) {
			berth->pages[i] = alloc_page(GFP_KERNEL | __GFP_ZERO);
			if (!berth->pages[i]) {
				yonder_ferry_destroy(ferry);
				return NULL;
			}
		}
	}
	return ferry;
}
